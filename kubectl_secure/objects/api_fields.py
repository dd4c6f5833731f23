"""The fields of the API's objects, as tables made on first use from the `kubernetes` package's models."""

import functools
import re
from typing import NamedTuple

from kubectl_secure.objects.api_values import FIELDS

SCALARS = ("str", "int", "float", "bool", "object", "datetime", "quantity")
# The models type a quantity as a string, but the server takes a number too.
_QUANTITIES = {
    ("V1EmptyDirVolumeSource", "sizeLimit"),
    ("V1PodSpec", "overhead"),
    ("V1ResourceFieldSelector", "divisor"),
    ("V1ResourceRequirements", "limits"),
    ("V1ResourceRequirements", "requests"),
    ("V1VolumeResourceRequirements", "limits"),
    ("V1VolumeResourceRequirements", "requests"),
}


class Shape(NamedTuple):
    """`kind` is one of SCALARS, `list` or `map` with an `item`, `model` or `choice` with a `name`, or `any`."""

    kind: str
    name: str = ""
    item: "Shape | None" = None


@functools.cache
def fields_of(model: str) -> dict[str, Shape]:
    # Importing the package takes 300 ms, which other commands should not pay.
    from kubernetes.client import models

    # Both generations of the models, the plain and the pydantic, carry these two tables.
    described = getattr(models, model)
    return {
        described.attribute_map[attribute]: _field(model, described.attribute_map[attribute], text)
        for attribute, text in described.openapi_types.items()
    }


def _field(model: str, name: str, text: str) -> Shape:
    if (model, name) in FIELDS:
        return Shape("choice", FIELDS[model, name])
    # The server writes a status, and ignores the one that it is sent.
    if name in ("status", "managedFields") and text != "str":
        return Shape("any")
    # `object` stands for int-or-string, but also for a struct with no fields.
    if text == "object" and name not in ("port", "maxSurge", "maxUnavailable"):
        return Shape("any")
    return _shape(text, (model, name) in _QUANTITIES)


def _shape(text: str, quantity: bool) -> Shape:
    if match := re.fullmatch(r"[Ll]ist\[(.+)\]", text):
        return Shape("list", item=_shape(match[1], quantity))
    if match := re.fullmatch(r"[Dd]ict[(\[]str, ?(.+)[)\]]", text):
        return Shape("map", item=_shape(match[1], quantity))
    if text in SCALARS:
        return Shape("quantity" if quantity else text)
    return Shape("model", text) if re.fullmatch(r"\w*V\d\w+", text) else Shape("any")
