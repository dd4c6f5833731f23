"""`-o`: print objects as kubectl does."""

import json
from collections.abc import Sequence
from typing import Any

from kubectl_secure.api.kubectl import run_locally
from kubectl_secure.cli.values import Parsed
from kubectl_secure.terminal.stdio import print_text
from kubectl_secure.yamltext.spelling import stream

_OURS = ("json", "yaml", "name")
_KUBECTLS = (
    *("kyaml", "jsonpath", "jsonpath-as-json", "jsonpath-file"),
    *("go-template", "go-template-file", "template", "templatefile"),
)


def _parse_format(text: str) -> str:
    if text not in _OURS and text.partition("=")[0] not in _KUBECTLS:
        raise ValueError(f"{text!r} is not one of {', '.join(_OURS + _KUBECTLS)}")
    return text


OUTPUT = Parsed("FORMAT", _parse_format)


def print_objects(objects: Sequence[dict[str, Any]], form: str | None, verb: str, params: dict[str, Any]) -> None:
    print_text(render(objects, form, verb, params))


def render(objects: Sequence[dict[str, Any]], form: str | None, verb: str, params: dict[str, Any]) -> str:
    """With no format, `pod/NAME` and the verb."""
    if not params.get("show_managed_fields"):
        objects = [
            item | {"metadata": {key: value for key, value in item["metadata"].items() if key != "managedFields"}}
            for item in objects
        ]
    if form in (None, "name"):
        suffix = "" if form else f" {verb}"
        return "".join(f"{item['kind'].lower()}/{item['metadata']['name']}{suffix}\n" for item in objects)
    if form == "yaml":
        return stream(objects)
    document = "".join(json.dumps(item, indent=4) + "\n" for item in objects)
    if form == "json":
        return document
    # kubectl owns the template languages. A patch of nothing makes it print what it is given.
    arguments = ["patch", "--local", "--filename=-", "--type=merge", "--patch={}", f"--output={form}"]
    if params.get("template"):
        arguments.append(f"--template={params['template']}")
    if params.get("allow_missing_template_keys") is False:
        arguments.append("--allow-missing-template-keys=false")
    return run_locally(arguments, document)
