"""Read a job file into the API's JSON, and find the capabilities that registering the job needs."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from kubectl_secure.errors import InputError, Unavailable, UsageError
from kubectl_secure_nomad.acl import Requirement
from kubectl_secure_nomad.api import NomadClient, NomadError
from kubectl_secure_nomad.variables import find_blocks, merge_variables

T = TypeVar("T")
Job = dict[str, Any]

PARSE_LOCALLY_HINT = "put `nomad` on PATH, or check the JSON that `nomad job run -output JOB` prints"
_PARSE_TIMEOUT_SECONDS = 60


class ParseForbidden(Unavailable):
    """The server will not parse the HCL. `partial_job` has the ID and namespace that its text shows."""

    def __init__(self, source: str) -> None:
        super().__init__("the token may not have jobs parsed, which takes parse-job or submit-job", PARSE_LOCALLY_HINT)
        name, attributes = next(find_blocks(source, "job"), ("", {}))
        expression = attributes.get("namespace", "")
        is_string = expression.startswith('"')
        self.partial_job: Job = {"ID": name, "Namespace": expression.strip('"') if is_string else ""}
        self.namespace_is_known = not expression or (is_string and "$" not in expression)


def load_job(client: NomadClient, path: str, var_flags: Sequence[str], var_files: Sequence[str]) -> Job:
    source = _read_file(path)
    if source.lstrip().startswith("{"):
        if var_flags or var_files:
            raise UsageError("--var and --var-file apply only to a job in HCL")
        return _parse_json(source)
    variables = merge_variables(source, [(file, _read_file(file)) for file in var_files], var_flags)
    try:
        return client.parse_job(source, variables)
    except NomadError as error:
        is_forbidden = error.status == 403
        reads_files = "filesystem function disabled" in error.text
        program = shutil.which("nomad")
        if program and (is_forbidden or reads_files):
            return _parse_locally(program, path, source, var_flags, var_files)
        if is_forbidden:
            raise ParseForbidden(source) from None
        if reads_files:
            raise Unavailable("the job reads local files, which the server cannot do", PARSE_LOCALLY_HINT) from None
        if error.status == 400 and "Failed to parse job" in error.text:
            raise InputError(error.text.replace("input.hcl", path)) from None
        raise


def _parse_locally(program: str, path: str, source: str, var_flags: Sequence[str], var_files: Sequence[str]) -> Job:
    # `-output` prints the job instead of submitting it.
    command = [program, "job", "run", "-output"]
    command += [f"-var={flag}" for flag in var_flags]
    command += [f"-var-file={file}" for file in var_files]
    # `nomad` would download a relative path that looks like a URL.
    command.append(path if path == "-" else os.path.abspath(path))
    environment = {name: value for name, value in os.environ.items() if name != "NOMAD_TOKEN"}
    try:
        done = subprocess.run(
            command,
            input=source,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            timeout=_PARSE_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(f"{program} could not parse the job ({type(error).__name__})") from None
    if done.returncode:
        raise InputError(done.stderr.strip() or f"{program} could not parse the job")
    return _parse_json(done.stdout)


def _parse_json(text: str) -> Job:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the job is not valid JSON: {error}") from None
    job: Job = read_field(document, "Job", dict) or document
    if not read_field(job, "ID", str):
        raise InputError("the job has no ID", "give HCL, or the JSON that `nomad job run -output JOB` prints")
    return job


def _read_file(path: str) -> str:
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        return data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text") from None


def read_field(document: object, name: str, expected: type[T]) -> T:
    """Read as Go reads JSON: the last key in any letter case, and the zero value for null."""
    if not isinstance(document, dict):
        raise InputError(f"the job is malformed: {name} should be inside an object")
    values = [value for key, value in document.items() if key.lower() == name.lower()]
    value = values[-1] if values else None
    if value is None:
        return expected()
    if not isinstance(value, expected):
        raise InputError(f"the job is malformed: {name} has the wrong type")
    return value


def job_requirements(job: Job, namespace: str) -> list[Requirement]:
    """These follow the checks of Job.Register, in Nomad's nomad/job_endpoint.go."""
    requirements = [Requirement("namespace", namespace, ("submit-job", "register-job"), "the job is registered there")]
    for group in read_field(job, "TaskGroups", list):
        volumes = read_field(group, "Volumes", dict)
        for name, volume in volumes.items():
            requirements += _volume_requirements(group, name, volume, namespace)
        for task in read_field(group, "Tasks", list):
            requirements += _task_requirements(task, volumes, namespace)
    return requirements


def _volume_requirements(group: object, name: str, volume: object, namespace: str) -> Iterator[Requirement]:
    volume_type = read_field(volume, "Type", str)
    where = f"group {read_field(group, 'Name', str)!r}"
    if volume_type == "csi":
        reason = f"{where} claims the CSI volume {name!r}"
        yield Requirement("namespace", namespace, ("csi-mount-volume",), reason)
        yield Requirement("plugin", "", ("read",), reason)
    elif volume_type == "host":
        is_read_only = read_field(volume, "ReadOnly", bool)
        capabilities = ("mount-readonly", "mount-readwrite") if is_read_only else ("mount-readwrite",)
        reason = f"{where} claims the host volume {name!r}"
        yield Requirement("host_volume", read_field(volume, "Source", str), capabilities, reason)
    else:
        raise InputError(f"the volume {name!r} of {where} has type {volume_type!r}", 'use "host" or "csi"')


def _task_requirements(task: object, volumes: dict[str, object], namespace: str) -> Iterator[Requirement]:
    where = f"task {read_field(task, 'Name', str)!r}"
    for mount in read_field(task, "VolumeMounts", list):
        name = read_field(mount, "Volume", str)
        if name not in volumes:
            raise InputError(f"{where} mounts the volume {name!r}, which its group does not declare")
        # Nomad requires this host_volume capability even if the volume is a CSI volume.
        if read_field(mount, "PropagationMode", str) == "bidirectional":
            reason = f"{where} mounts {name!r} with bidirectional propagation"
            yield Requirement("host_volume", read_field(volumes[name], "Source", str), ("mount-readwrite",), reason)
    if read_field(task, "CSIPluginConfig", dict):
        yield Requirement("namespace", namespace, ("csi-register-plugin",), f"{where} is a CSI plugin")
