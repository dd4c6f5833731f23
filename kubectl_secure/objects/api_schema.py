"""What the Kubernetes API accepts: the fields of each object, their types, and the values of the security enums.

The fields come from the `kubernetes` package's generated models, which have names such as V1PodSpec.
"""

import functools
import re
from dataclasses import dataclass
from typing import Any, Literal

from kubectl_secure.objects.fields import Object

TypeKind = Literal[
    "str", "int", "float", "bool", "int-or-string", "datetime", "quantity", "enum", "list", "map", "model", "any"
]


@dataclass(frozen=True)
class FieldType:
    kind: TypeKind
    # For a `model`, its name. For an `enum`, its key in ENUM_VALUES.
    name: str = ""
    # For a `list` or a `map`, the type of its values.
    item: "FieldType | None" = None


_PROFILE_TYPES = ("RuntimeDefault", "Localhost", "Unconfined")
# The models type these as plain strings. The key is the field's name, or for a profile's `type`, the profile's.
ENUM_VALUES: dict[str, tuple[str, ...]] = {
    "appArmorProfile": _PROFILE_TYPES,
    "seccompProfile": _PROFILE_TYPES,
    "procMount": ("Default", "Unmasked"),
    "fsGroupChangePolicy": ("Always", "OnRootMismatch"),
    "seLinuxChangePolicy": ("MountOption", "Recursive"),
    "supplementalGroupsPolicy": ("Merge", "Strict"),
}
# The names of Go's constants, which the API's documentation once gave as values, and the old annotations' value.
_ENUM_ALIASES = {"defaultprocmount": "default", "unmaskedprocmount": "unmasked", "dockerdefault": "runtimedefault"}

# By model and field name.
_ENUM_FIELDS = {
    ("V1AppArmorProfile", "type"): FieldType("enum", "appArmorProfile"),
    ("V1SeccompProfile", "type"): FieldType("enum", "seccompProfile"),
    ("V1SecurityContext", "procMount"): FieldType("enum", "procMount"),
    ("V1PodSecurityContext", "fsGroupChangePolicy"): FieldType("enum", "fsGroupChangePolicy"),
    ("V1PodSecurityContext", "seLinuxChangePolicy"): FieldType("enum", "seLinuxChangePolicy"),
    ("V1PodSecurityContext", "supplementalGroupsPolicy"): FieldType("enum", "supplementalGroupsPolicy"),
}
# The models type a quantity as a string, but the server takes a number too.
_QUANTITY_FIELDS = {
    ("V1EmptyDirVolumeSource", "sizeLimit"),
    ("V1PodSpec", "overhead"),
    ("V1ResourceFieldSelector", "divisor"),
    ("V1ResourceRequirements", "limits"),
    ("V1ResourceRequirements", "requests"),
    ("V1VolumeResourceRequirements", "limits"),
    ("V1VolumeResourceRequirements", "requests"),
}
_INT_OR_STRING_FIELDS = ("port", "maxSurge", "maxUnavailable")
# By the name that the models give the type.
_SCALAR_KINDS: dict[str, TypeKind] = {
    "str": "str",
    "int": "int",
    "float": "float",
    "bool": "bool",
    "object": "int-or-string",
    "datetime": "datetime",
}


@functools.cache
def fields_of(model: str) -> dict[str, FieldType]:
    """By the name that each field has in a manifest. Empty if the `kubernetes` package has no such model."""
    # Importing the package takes 300 ms, which other commands should not pay.
    from kubernetes.client import models

    model_class = getattr(models, model, None)
    if model_class is None:
        return {}
    # Both generations of the models, the plain and the pydantic, have `openapi_types` and `attribute_map`.
    fields = {}
    for attribute, type_name in model_class.openapi_types.items():
        name = model_class.attribute_map[attribute]
        fields[name] = _type_of_field(model, name, type_name)
    return fields


def known_fields(value: Object, model: str) -> Object:
    """A copy with only the fields that the model has."""
    return {key: item for key, item in value.items() if key in fields_of(model)}


def _type_of_field(model: str, name: str, type_name: str) -> FieldType:
    if (model, name) in _ENUM_FIELDS:
        return _ENUM_FIELDS[model, name]
    # The server writes these itself, and ignores what it is sent.
    if name in ("status", "managedFields") and type_name != "str":
        return FieldType("any")
    # `object` stands for int-or-string, but also for a struct with no fields.
    if type_name == "object" and name not in _INT_OR_STRING_FIELDS:
        return FieldType("any")
    return _parse_type(type_name, quantity=(model, name) in _QUANTITY_FIELDS)


def _parse_type(type_name: str, *, quantity: bool) -> FieldType:
    if match := re.fullmatch(r"[Ll]ist\[(.+)\]", type_name):
        return FieldType("list", item=_parse_type(match[1], quantity=quantity))
    if match := re.fullmatch(r"[Dd]ict[(\[]str, ?(.+)[)\]]", type_name):
        return FieldType("map", item=_parse_type(match[1], quantity=quantity))
    if type_name in _SCALAR_KINDS:
        return FieldType("quantity" if quantity else _SCALAR_KINDS[type_name])
    if re.fullmatch(r"\w*V\d\w+", type_name):
        return FieldType("model", type_name)
    return FieldType("any")


def normalize_spelling(word: Any) -> str:
    """In lower case and without separators, so that `runtime/default` equals `RuntimeDefault`."""
    return re.sub(r"[-_/ ]", "", str(word)).lower()


def intended_value(enum: str, value: Any) -> str | None:
    """The value of this enum of which `value` is another spelling, if there is one."""
    spelling = normalize_spelling(value)
    spelling = _ENUM_ALIASES.get(spelling, spelling)
    for allowed in ENUM_VALUES[enum]:
        if normalize_spelling(allowed) == spelling:
            return allowed
    return None
