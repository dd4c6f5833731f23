"""What registering a job asks of a token: the checks of Job.Register in nomad/job_endpoint.go."""

from collections.abc import Iterator
from typing import Any

from kubectl_secure.errors import InputError
from kubectl_secure_nomad.acl import Need


def field(document: Any, name: str, kind: type) -> Any:
    """Read as Go reads JSON: any letter case, and the zero value for null."""
    if not isinstance(document, dict):
        raise InputError(f"the job is malformed: {name} should be inside an object")
    value = next((value for key, value in reversed(document.items()) if key.lower() == name.lower()), None)
    if value is not None and not isinstance(value, kind):
        raise InputError(f"the job is malformed: {name} has the wrong type")
    return kind() if value is None else value


def needs_of(job: dict[str, Any], namespace: str) -> Iterator[Need]:
    yield Need("namespace", namespace, ("submit-job", "register-job"), "the job is registered there")
    for group in field(job, "TaskGroups", list):
        volumes = field(group, "Volumes", dict)
        for name, volume in volumes.items():
            kind, where = field(volume, "Type", str), f"group {field(group, 'Name', str)!r}"
            if kind == "csi":
                reason = f"{where} claims the CSI volume {name!r}"
                yield Need("namespace", namespace, ("csi-mount-volume",), reason)
                yield Need("plugin", "", ("read",), reason)
            elif kind == "host":
                modes = ("mount-readonly",) if field(volume, "ReadOnly", bool) else ()
                reason = f"{where} claims the host volume {name!r}"
                yield Need("host_volume", field(volume, "Source", str), (*modes, "mount-readwrite"), reason)
            else:
                raise InputError(f"the volume {name!r} of {where} has type {kind!r}", 'use "host" or "csi"')
        for task in field(group, "Tasks", list):
            where = f"task {field(task, 'Name', str)!r}"
            for mount in field(task, "VolumeMounts", list):
                name = field(mount, "Volume", str)
                if name not in volumes:
                    raise InputError(f"{where} mounts the volume {name!r}, which its group does not declare")
                # Nomad asks this of a CSI volume's source too.
                if field(mount, "PropagationMode", str) == "bidirectional":
                    reason = f"{where} mounts {name!r} with bidirectional propagation"
                    yield Need("host_volume", field(volumes[name], "Source", str), ("mount-readwrite",), reason)
            if field(task, "CSIPluginConfig", dict):
                yield Need("namespace", namespace, ("csi-register-plugin",), f"{where} is a CSI plugin")
