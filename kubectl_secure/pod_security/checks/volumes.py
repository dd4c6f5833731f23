"""Baseline forbids hostPath. Restricted allows nine types, `image` among them at every version."""

from collections.abc import Iterator

from kubectl_secure.objects.fields import Object
from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import entries
from kubectl_secure.pod_security.pod_view import CheckFailure, PodView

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


def baseline(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    for index, volume in entries(pod.spec.get("volumes")):
        if volume.get("hostPath") is not None:
            yield _failure(index, volume, ["hostPath"])


def restricted(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    for index, volume in entries(pod.spec.get("volumes")):
        # With no source at all, the server makes it an emptyDir.
        sources = [key for key, value in volume.items() if isinstance(key, str) and key != "name" and value is not None]
        if sources and not any(source in ALLOWED for source in sources):
            yield _failure(index, volume, sources)


def _failure(index: int, volume: Object, sources: list[str]) -> CheckFailure:
    paths = [("spec", "volumes", index, source) for source in sources]
    # The volume becomes an emptyDir, so that its mounts remain valid and no index moves.
    edits = [Edit(path, None) for path in paths]
    edits.append(Edit(("spec", "volumes", index, "emptyDir"), {}))
    return CheckFailure(
        f'volume "{volume.get("name", "")}" must not be of type {", ".join(sources)}',
        f"Use one of {', '.join(ALLOWED)}.",
        edits,
        paths=paths,
    )
