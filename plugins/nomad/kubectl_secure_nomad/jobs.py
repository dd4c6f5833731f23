"""Turn a job file into the API's JSON."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kubectl_secure.errors import InputError, Unavailable, UsageError
from kubectl_secure_nomad import variables
from kubectl_secure_nomad.api import Api, Rejection
from kubectl_secure_nomad.needs import field

WITHOUT_SERVER = "put `nomad` on PATH, or check the JSON that `nomad job run -output JOB` prints"


class MayNotParse(Unavailable):
    def __init__(self, source: str) -> None:
        super().__init__("the token may not have jobs parsed, which takes parse-job or submit-job", WITHOUT_SERVER)
        name, body = next(variables.blocks(source, "job"), ("", {}))
        namespace = body.get("namespace", "")
        self.outline = {"ID": name, "Namespace": namespace.strip('"') if namespace.startswith('"') else ""}
        self.namespace_is_known = not namespace or (namespace.startswith('"') and "$" not in namespace)


def load(api: Api, path: str, flags: Sequence[str], files: Sequence[str]) -> dict[str, Any]:
    source = _read(path)
    if source.lstrip().startswith("{"):
        if flags or files:
            raise UsageError("--var and --var-file apply only to a job in HCL")
        return _from_json(source)
    merged = variables.merge(source, [(file, _read(file)) for file in files], flags)
    try:
        return api.parse(source, merged)
    except Rejection as error:
        reads_files = "filesystem function disabled" in error.text
        if (error.status == 403 or reads_files) and (program := shutil.which("nomad")):
            return _parse_here(program, path, source, flags, files)
        if error.status == 403:
            raise MayNotParse(source) from None
        if reads_files:
            raise Unavailable("the job reads local files, which the server cannot do", WITHOUT_SERVER) from None
        if error.status == 400 and "Failed to parse job" in error.text:
            raise InputError(error.text.replace("input.hcl", path)) from None
        raise


def _parse_here(program: str, path: str, source: str, flags: Sequence[str], files: Sequence[str]) -> dict[str, Any]:
    # `-output` prints the job instead of submitting it. `nomad` would download a path that looks like a URL.
    options = [*(f"-var={flag}" for flag in flags), *(f"-var-file={file}" for file in files)]
    command = [program, "job", "run", "-output", *options, path if path == "-" else os.path.abspath(path)]
    environment = {name: value for name, value in os.environ.items() if name != "NOMAD_TOKEN"}
    try:
        done = subprocess.run(command, input=source, env=environment, capture_output=True, encoding="utf-8", timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(f"{program} could not parse the job ({type(error).__name__})") from None
    if done.returncode:
        raise InputError(done.stderr.strip() or f"{program} could not parse the job")
    return _from_json(done.stdout)


def _from_json(text: str) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the job is not valid JSON: {error}") from None
    job: dict[str, Any] = field(document, "Job", dict) or document
    if not field(job, "ID", str):
        raise InputError("the job has no ID", "give HCL, or the JSON that `nomad job run -output JOB` prints")
    return job


def _read(path: str) -> str:
    try:
        return (sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()).decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text") from None
