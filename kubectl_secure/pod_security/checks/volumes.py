"""Baseline forbids hostPath. Restricted allows nine types, `image` among them at every version."""

from typing import Any

from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import entries
from kubectl_secure.pod_security.subject import Breach, Breaches, Subject

ALLOWED = (
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
)


def baseline(pod: Subject, minor: int) -> Breaches:
    for index, volume in entries(pod.spec.get("volumes")):
        if volume.get("hostPath") is not None:
            yield _breach(index, volume, ["hostPath"])


def restricted(pod: Subject, minor: int) -> Breaches:
    for index, volume in entries(pod.spec.get("volumes")):
        # With no source at all, the server makes it an emptyDir.
        sources = [key for key, value in volume.items() if isinstance(key, str) and key != "name" and value is not None]
        if sources and not any(source in ALLOWED for source in sources):
            yield _breach(index, volume, sources)


def _breach(index: int, volume: dict[str, Any], sources: list[str]) -> Breach:
    paths = [("spec", "volumes", index, source) for source in sources]
    return Breach(
        f'volume "{volume.get("name", "")}" must not be of type {", ".join(sources)}',
        f"Use one of {', '.join(ALLOWED)}.",
        # The volume stays, so that its mounts remain valid and no index moves.
        [*(Edit(path, None) for path in paths), Edit(("spec", "volumes", index, "emptyDir"), {})],
        paths=paths,
    )
