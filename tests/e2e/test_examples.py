"""The examples in the manual and in `--help`: all are parsed, and those whose needs are met here are run."""

import contextlib
import io
import itertools
import json
import re
import shlex
import subprocess
from pathlib import Path

import click
import pytest
import yaml

from kubectl_secure.cli.auth import SUBCOMMANDS
from kubectl_secure.cli.main import run
from kubectl_secure.cli.root import COMMANDS
from kubectl_secure.credentials.sources.table import SOURCES
from tests.harness.cluster.namespace import Namespace
from tests.harness.cluster.waiting import wait_until

ROOT = Path(__file__).parents[2]
IMAGE = "lab.invalid/numeric:1"
SCREENS = [
    (),
    *((name,) for name in COMMANDS),
    *(("auth", name) for name in SUBCOMMANDS),
    *(("credential", name) for name in SOURCES),
]
# The lookbehind passes over paths and comments' prose, such as /etc/kubectl-secure.
CALL = re.compile(r"(?<![\w/.`-])kubectl[ -]secure (?!__complete)")
NEEDS = {
    "an identity provider": r"\boidc\b",
    "Vault": r"\bvault\b",
    "Nomad": r"\bnomad\b",
    "someone to approve a certificate": r"(credential|setup) .*\bcertificate\b(?!-)",
    "a cloud account": r"\b(aws|gcloud|az|gke-gcloud-auth-plugin|kubelogin)\b",
    "helm": r"\bhelm\b",
    "a program that the test images lack": r" -- (psql|pg_dump|python[\d.]*|curl)\b",
    "the rest of its script": r"\$[\w{(]|^(if|while|until|for) ",
}


def help_of(screen):
    with contextlib.redirect_stdout(io.StringIO()) as text, pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "80")
        assert run([*screen, "--help"]) == 0
    return text.getvalue()


def examples():
    blocks = []
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))):
        blocks += re.findall(r"^ *```sh\n(.*?)^ *```", page.read_text(), re.M | re.S)
    for screen in SCREENS:
        blocks += re.findall(r"^ *Examples?:\n(.*?)(?:\n\n|\Z)", help_of(screen), re.M | re.S)
    lines = (line for block in blocks for line in re.sub(r"\s*\\\n\s*", " ", block).splitlines())
    bare = (re.sub(r"(^|\s)#(\s.*)?$", "", line).strip() for line in lines)
    return list(dict.fromkeys(line for line in bare if CALL.search(line)))


def calls(line):
    """The arguments of each call of the plugin, up to the shell's next operator."""
    for call in CALL.finditer(line):
        words = shlex.shlex(re.sub(r" \d>", " >", line[call.end() :]), posix=True, punctuation_chars=True)
        words.whitespace_split = True
        yield list(itertools.takewhile(lambda word: not re.fullmatch(r"[|&;<>()]+", word), words))


EXAMPLES = examples()


class Accepted(Exception):
    """The command line was parsed, and the command was about to start."""


@pytest.mark.parametrize("screen", SCREENS, ids=" ".join)
def test_help_fits_80_columns(screen):
    assert [line for line in help_of(screen).splitlines() if len(line) > 80] == []


def test_examples_are_found_in_both_places():
    assert {"kubectl secure shell python3.11", "kubectl secure shell --like deploy/web"} <= set(EXAMPLES)


@pytest.mark.parametrize("line", EXAMPLES)
def test_example_is_parsed(line, monkeypatch, tmp_path):
    def stop(command, context):
        # A group calls this before it parses its subcommand's flags.
        if not context.invoked_subcommand:
            raise Accepted

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(click.Command, "invoke", stop)
    for words in calls(line):
        if words[0] == "nomad":
            command = pytest.importorskip("kubectl_secure_nomad.cli").nomad.commands[words[1]]
            assert command.make_context(words[1], words[2:]).params
        elif {"--help", "-h", "--version", "version"} & set(words):
            assert run(words) == 0
        else:
            with pytest.raises(Accepted):
                run(words)
            sources = [index for index, word in enumerate(words) if word in SOURCES]
            if words[:2] == ["auth", "setup"] and sources:
                source = words[sources[0] :]
                # setup adds the context that it is setting up.
                context = ["--context=current"] if SOURCES[source[0]].uses_context else []
                with pytest.raises(Accepted):
                    run(["credential", *source, *context])


def pod_template(app, secure=True):
    container = {"name": "app", "image": IMAGE, "command": ["sleep", "3600"]}
    spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
    if secure:
        container["securityContext"] = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
        spec["volumes"] = [{"name": "data", "emptyDir": {}}]
        spec["securityContext"] = {"runAsNonRoot": True, "runAsUser": 1234}
        spec["securityContext"]["seccompProfile"] = {"type": "RuntimeDefault"}
    return {"metadata": {"labels": {"app": app}}, "spec": spec}


def thing(kind, name, spec, api="v1"):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}


def controller(kind, name, secure=True):
    return thing(
        kind, name, {"selector": {"matchLabels": {"app": name}}, "template": pod_template(name, secure)}, "apps/v1"
    )


@pytest.fixture(scope="module")
def stage(cluster):
    """One namespace with the objects that the examples name."""
    reading = {"apiGroups": ["", "apps", "batch", "networking.k8s.io"], "resources": ["*"], "verbs": ["get", "list"]}
    with contextlib.closing(Namespace(cluster, cluster_rules=[reading])) as namespace:
        namespace.grant([{"apiGroups": [""], "resources": ["pods/ephemeralcontainers"], "verbs": ["patch"]}])
        database = {"selector": {"app": "db"}, "ports": [{"port": 5432}]}
        namespace.apply(
            controller("Deployment", "web"),
            controller("StatefulSet", "db"),
            thing("Pod", "web-0", pod_template("web-0")["spec"]),
            *(thing("Service", name, database) for name in ("db", "postgres")),
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "deployer"}},
        )
        namespace.local_volume("data").chmod(0o755)
        namespace.kubectl("wait", "--for=condition=Ready", "pod/web-0", "pod/db-0", "--timeout=60s")
        config = namespace.home / ".config/kubectl-secure/config.yaml"
        config.parent.mkdir(parents=True)
        config.write_text(json.dumps({"runtimes": {"python3.11": IMAGE}, "mounts": {"data": "pvc:data:/data:ro"}}))
        yield namespace


def provide_files(line, folder):
    # `explain` needs a refusal to read, which only a bare pod gets at once.
    refused = thing("Pod", "refused", pod_template("refused", secure=False)["spec"])
    manifest = refused if " explain" in line else controller("Deployment", "web", secure=" fix " not in line)
    for name in re.findall(r"(?:-f|--filename)[ =]([\w.][\w./-]*)", line):
        path = folder / name if Path(name).suffix else folder / name / "web.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(yaml.safe_dump(manifest))


def provide_kubeconfig(line, folder, stage):
    """Each context that the line names. `auth` with no source to set up finds a user who has one already."""
    document = yaml.safe_load(stage.kubeconfig.read_text())
    context = document["contexts"][0]["context"]
    if re.search(r" auth (?!setup .*service-account)", line):
        source = ["service-account", "--kubeconfig", str(stage.kubeconfig), "--context", "test", "--name", "user"]
        stanza = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "kubectl-secure"}
        document["users"][0]["user"] = {"exec": stanza | {"args": ["credential", *source]}}
    for name in set(re.findall(r"--context[ =](\S+)", line)) - {"test"}:
        document["users"].append({"name": name, "user": document["users"][0]["user"]})
        document["contexts"].append({"name": name, "context": context | {"user": name}})
    path = folder / "kubeconfig"
    path.touch(0o600)
    path.write_text(json.dumps(document))
    return path


@pytest.mark.parametrize(
    "line", [line for line in EXAMPLES if not any(re.search(need, line) for need in NEEDS.values())]
)
def test_example_runs(line, stage, tmp_path):
    provide_files(line, tmp_path)
    script = re.sub(r"(--image[ =])\S+", rf"\g<1>{IMAGE}", line)
    script = re.sub(r"( (?:-n|--namespace|--to-namespace)[ =]| ns/)[\w-]+", rf"\g<1>{stage.name}", script)
    # Several examples make a pod of the same name, and the test images have no release file.
    script = re.sub(r"(secure run [a-z][\w-]*)", rf"\1-{EXAMPLES.index(line)}", script)
    script = script.replace("/etc/os-release", "/etc/passwd")
    if "get events" in line:
        stage.apply(controller("ReplicaSet", "refused", secure=False))
        wait_until(lambda: "violates PodSecurity" in stage.kubectl("get", "events").stdout)
    env = stage.env | {"KUBECONFIG": str(provide_kubeconfig(line, tmp_path, stage))}
    done = subprocess.run(
        ["bash", "-c", script], cwd=tmp_path, env=env, input="", capture_output=True, text=True, timeout=60
    )
    # These judge what other examples and tests have made too, so a refusal is a right answer.
    sweeps = " check" in line and not re.search(r" -f | \w+/\w", line.replace(" ns/", " "))
    assert done.returncode in ((0, 77) if sweeps else (0,)), f"{script}\n{done.stdout}{done.stderr}"
