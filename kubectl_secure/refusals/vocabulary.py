"""How a field of a pod is recognised: by a path that an engine gives, or by the words that people use for it."""

import re
from dataclasses import dataclass
from functools import cached_property

from kubectl_secure.refusals.numbers import Unit

CONTAINER = "/spec/containers/0"
CONTAINER_CONTEXT = f"{CONTAINER}/securityContext"
POD_CONTEXT = "/spec/securityContext"
_INDEX = re.compile(r"/(?:\d+|\*)(?=/|$)")


@dataclass(frozen=True, eq=False, kw_only=True)
class Term:
    # JSON pointers into the pod. The first is the one to report.
    paths: tuple[str, ...]
    # A pattern for the everyday words for it. The last name of each path is recognised without one.
    words: str = ""
    # A pattern for its name, where the last name of its path would not do, as `name` or `type` would not.
    spelt: str = ""
    # A pattern for the end of the paths that are about it, without their indexes. A group gives the key.
    path_pattern: str = ""
    # The units of its numbers, if it takes any.
    units: tuple[Unit, ...] = ()
    # Its entries have keys that a rule may list, as labels do.
    has_keys: bool = False
    # It has a request and a limit.
    is_resource: bool = False
    # For a list of objects, the field that holds an entry's key.
    key_field: str = ""
    # Where a text spells out one field of a family, its everyday words for the others are taken to mean that one.
    family: str = ""
    # The paths of more general fields, whose words a text about this field also uses.
    hides: tuple[str, ...] = ()

    @cached_property
    def name_pattern(self) -> re.Pattern[str]:
        names = self.spelt or "|".join(path.rpartition("/")[2] for path in self.paths)
        return re.compile(rf"(?<![A-Za-z])(?:{names})s?(?![A-Za-z])", re.IGNORECASE)

    @cached_property
    def words_pattern(self) -> re.Pattern[str]:
        return re.compile(rf"(?<![A-Za-z])(?:{self.words or '(?!)'})s?(?![A-Za-z])", re.IGNORECASE)

    @cached_property
    def _path_pattern(self) -> re.Pattern[str]:
        names = "|".join(path.rpartition("/")[2] for path in self.paths)
        return re.compile(f"(?:{self.path_pattern or f'/(?:{names})(?:/(.+))?'})$")

    def key_in(self, path: str) -> str | None:
        """None if the path is not about this field. Otherwise the part of the field that it names, if any."""
        # A label may have the name of any field.
        if (
            path.startswith("/metadata/") != self.paths[0].startswith("/metadata/")
            and "/metadata/" not in self.path_pattern
        ):
            return None
        match = self._path_pattern.search(_INDEX.sub("", path))
        if not match:
            return None
        key = next(filter(None, match.groups()), "")
        return key.replace("~1", "/").replace("~0", "~")
