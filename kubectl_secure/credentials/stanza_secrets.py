"""Find the secrets in a user entry, so that none is shown and none is dropped."""

import re
from typing import Any

MASK = "REDACTED"
_WORD = r"(?:secret|token|password|passwd|passphrase|key|key-data|header|assertion)"
_FIELD = re.compile(rf"{_WORD}$|^client-certificate-data$", re.IGNORECASE)
_FLAG = re.compile(rf"-[\w-]*{_WORD}", re.IGNORECASE)
_VARIABLE = re.compile(r"secret|token|pass|key|credential|auth", re.IGNORECASE)
# After a telling name, as in a flag or a script; a URL's password; a JWT.
_WITHIN = re.compile(
    rf"""(?P<lead>{_WORD}\\?["']?\s*[=:]\s*).+|(?P<user>://[^/:@\s]*:)[^/\s]+(?=@)|eyJ[\w-]+\.[\w.-]+""",
    re.IGNORECASE | re.DOTALL,
)


def masked(fields: dict[str, Any]) -> Any:
    return _mask(fields, set())


def secrets(fields: dict[str, Any]) -> set[str]:
    found: set[str] = set()
    _mask(fields, found)
    return found


def _mask(value: Any, found: set[str], secret: bool = False) -> Any:
    if isinstance(value, dict):
        variable = bool(_VARIABLE.search(str(value.get("name", ""))))
        return {
            key: _mask(inner, found, bool(_FIELD.search(str(key))) or (key == "value" and variable))
            for key, inner in value.items()
        }
    if isinstance(value, list):
        earlier = ["", *value][: len(value)]
        return [
            _mask(item, found, secret or (bool(_FLAG.fullmatch(str(flag))) and not str(item).startswith("--")))
            for flag, item in zip(earlier, value, strict=True)
        ]
    if not value or not isinstance(value, str):
        return value
    if secret:
        found.add(value)
        return MASK

    def hide(match: re.Match[str]) -> str:
        lead = match["lead"] or match["user"] or ""
        found.add(match[0][len(lead) :])
        return lead + MASK

    return _WITHIN.sub(hide, value)
