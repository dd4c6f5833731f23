"""Write the user's options into a pod. What this leaves unsaid is for `hardening` to fill in."""

from kubectl_secure.objects.fields import Object, child, literal
from kubectl_secure.podspec.options import Mount, PodOptions


def bare_pod(name: str, namespace: str | None, container: str) -> Object:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [{"name": container}]}}


def apply_options(pod: Object, options: PodOptions) -> None:
    """The options win over what the pod already says."""
    spec = pod["spec"]
    container = spec["containers"][0]
    for target, key, value in (
        (container, "image", options.image),
        (container, "workingDir", options.workdir),
        (spec, "serviceAccountName", options.service_account),
        (spec, "priorityClassName", options.priority_class),
    ):
        if value is not None:
            target[key] = value
    if options.service_account:
        spec["automountServiceAccountToken"] = True
    for key, entries in (("labels", options.labels), ("annotations", options.annotations)):
        if entries:
            child(pod, "metadata", key).update(entries)
    if options.env:
        # The kubelet expands $(NAME) from the variables that come before, so these go first.
        given = [{"name": name, "value": literal(value)} for name, value in options.env.items()]
        others = [variable for variable in container.get("env", []) if variable["name"] not in options.env]
        container["env"] = given + others
    for name in options.image_pull_secrets:
        _put(spec, "imagePullSecrets", "name", {"name": name})
    for resource, amount in (("cpu", options.cpu), ("memory", options.memory)):
        for side, value in (("requests", amount.request), ("limits", amount.limit)) if amount else ():
            if value:
                child(container, "resources", side)[resource] = value
    if options.cap_add:
        child(container, "securityContext", "capabilities")["add"] = list(options.cap_add)
    if options.seccomp and options.seccomp != "none":
        profile = options.seccomp.partition("/")[2]
        chosen = {"type": "Localhost", "localhostProfile": profile} if profile else {"type": "RuntimeDefault"}
        child(container, "securityContext")["seccompProfile"] = chosen
    _apply_identity(spec, container, options)
    for mount in options.mounts:
        _apply_mount(spec, container, mount)


def _apply_identity(spec: Object, container: Object, options: PodOptions) -> None:
    if options.uid is not None:
        for key in ("runAsUser", "runAsGroup"):
            container.get("securityContext", {}).pop(key, None)
    if isinstance(options.uid, int):
        child(container, "securityContext")["runAsUser"] = options.uid
    if options.gid is not None:
        child(container, "securityContext")["runAsGroup"] = options.gid
    if options.fs_group is not None:
        child(spec, "securityContext")["fsGroup"] = options.fs_group


def _apply_mount(spec: Object, container: Object, mount: Mount) -> None:
    source: Object
    if mount.kind == "pvc":
        # Only the claim's own readOnly keeps the kubelet from regrouping the files. That of the mount does not.
        source = {"persistentVolumeClaim": {"claimName": mount.source, "readOnly": mount.read_only}}
    else:
        key = {"configMap": "name", "secret": "secretName", "hostPath": "path"}[mount.kind]
        source = {mount.kind: {key: mount.source}}
    volumes = spec.setdefault("volumes", [])
    # The kubelet never finishes mounting one claim under two volume names.
    volume = next((volume for volume in volumes if mount.kind == "pvc" and claim_name(volume) == mount.source), None)
    if volume:
        volume["persistentVolumeClaim"]["readOnly"] &= mount.read_only
    else:
        names = (f"mount-{number}" for number in range(len(volumes) + 1))
        volume = {"name": next(name for name in names if all(name != other["name"] for other in volumes)), **source}
        volumes.append(volume)
    entry = {"name": volume["name"], "mountPath": mount.path, "readOnly": mount.read_only}
    _put(container, "volumeMounts", "mountPath", entry)


def claim_name(volume: Object) -> str | None:
    name: str | None = volume.get("persistentVolumeClaim", {}).get("claimName")
    return name


def _put(parent: Object, key: str, identity: str, entry: Object) -> None:
    """Add to a list, or replace in place the entry that has the same identity."""
    parent[key] = list(({item[identity]: item for item in parent.get(key, [])} | {entry[identity]: entry}).values())
