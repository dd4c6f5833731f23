"""`-o`: print objects as kubectl does."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_secure.api.kubectl import run_locally
from kubectl_secure.cli.values import Parsed
from kubectl_secure.objects.fields import Object
from kubectl_secure.session.context import DryRun
from kubectl_secure.terminal.stdio import print_text
from kubectl_secure.yamltext.writer import dump_documents

_OUR_FORMATS = ("json", "yaml", "name")
_KUBECTL_FORMATS = (
    "kyaml",
    "jsonpath",
    "jsonpath-as-json",
    "jsonpath-file",
    "go-template",
    "go-template-file",
    "template",
    "templatefile",
)
_DRY_RUN_SUFFIXES = {DryRun.NONE: "", DryRun.CLIENT: " (dry run)", DryRun.SERVER: " (server dry run)"}


def _parse_format(text: str) -> str:
    if text not in _OUR_FORMATS and text.partition("=")[0] not in _KUBECTL_FORMATS:
        raise ValueError(f"{text!r} is not one of {', '.join(_OUR_FORMATS + _KUBECTL_FORMATS)}")
    return text


OUTPUT = Parsed("FORMAT", _parse_format)


@dataclass(frozen=True)
class Printer:
    format: str | None
    dry_run: DryRun
    template: str | None = None
    allow_missing_keys: bool = True
    show_managed_fields: bool = False

    def print(self, objects: Sequence[Object], verb: str = "created") -> None:
        print_text(self.render(objects, verb))

    def render(self, objects: Sequence[Object], verb: str = "created") -> str:
        """With no format, a line for each object: `pod/NAME` and the verb."""
        if not self.show_managed_fields:
            objects = [_without_managed_fields(item) for item in objects]
        if self.format in (None, "name"):
            suffix = "" if self.format else f" {verb}{_DRY_RUN_SUFFIXES[self.dry_run]}"
            return "".join(f"{item['kind'].lower()}/{item['metadata']['name']}{suffix}\n" for item in objects)
        if self.format == "yaml":
            return dump_documents(objects)
        document = "".join(json.dumps(item, indent=4) + "\n" for item in objects)
        if self.format == "json":
            return document
        # kubectl owns the template languages. An empty patch makes it print what it is given.
        arguments = ["patch", "--local", "--filename=-", "--type=merge", "--patch={}", f"--output={self.format}"]
        if self.template:
            arguments.append(f"--template={self.template}")
        if not self.allow_missing_keys:
            arguments.append("--allow-missing-template-keys=false")
        return run_locally(arguments, document)


def _without_managed_fields(item: Object) -> Object:
    metadata = {key: value for key, value in item["metadata"].items() if key != "managedFields"}
    return item | {"metadata": metadata}
