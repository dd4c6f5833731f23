"""Completion, asked for as a shell does: through `kubectl __complete`."""

import json
import subprocess
import time

import pytest

from kubectl_secure.cli.root import COMMANDS
from tests.harness.cluster import isolation, kubeconfig

SCRIPT = isolation.PLUGIN.with_name("kubectl_complete-secure")


def complete(namespace, line):
    """The candidates and the directive. A line that ends in a space begins a new word."""
    *lines, directive = namespace.kubectl("__complete", "secure", *line.split(" ")).stdout.splitlines()
    return [each.partition("\t")[0] for each in lines], int(directive[1:])


def with_plugin(namespace, command, *args):
    stanza = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": command, "args": list(args)}
    return kubeconfig.write(
        namespace.home / "plugin.conf", namespace.cluster.connection, {"exec": stanza}, namespace.name
    )


def add_workloads(namespace):
    spec = {"containers": [{"name": name, "image": "lab.invalid/root:1"} for name in ("app", "side")]}
    spec["nodeSelector"] = {"none": "such"}
    labels = {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": spec}
    deployment = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    namespace.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web-0"}, "spec": spec},
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": deployment},
    )


def test_commands_flags_and_choices(namespace):
    assert set(COMMANDS) <= set(complete(namespace, "")[0])
    expected = {
        "-n x sh": (["shell"], 4),
        "auth log": (["login", "logout"], 4),
        "auth setup --context x ce": (["certificate"], 4),
        "auth setup oidc --oidc-iss": (["--oidc-issuer-url"], 4),
        "credential v": (["vault"], 4),
        "credential cache --token-cache-storage k": (["keyring"], 4),
        "shell --li": (["--like"], 4),
        "shell --hel": (["--help"], 4),
        "shell --kubec": (["--kubeconfig"], 4),
        "shell --dry-run=s": (["server"], 4),
        "run --rm=f": (["false"], 4),
        "check -o ": (["json", "sarif"], 4),
        "check -Rf ": ([], 0),
        "check -k ": ([], 16),
        "shell --config=": ([], 0),
        "explain ": ([], 0),
        "shell --workdir ": ([], 4),
        "shell -- --li": ([], 4),
        "nonsense ": ([], 4),
        **{f"doctor --{flag} ": (["test"], 4) for flag in ("context", "user", "cluster")},
    }
    assert {line: complete(namespace, line) for line in expected} == expected


def test_nomad(namespace):
    pytest.importorskip("kubectl_secure_nomad")
    # To kubectl it is a plugin of its own, with a completer of its own.
    script = namespace.home / ".bin/kubectl_complete-secure-nomad"
    script.write_text('#!/bin/sh\nexec kubectl-secure __complete nomad "$@"\n')
    script.chmod(0o755)
    expected = {
        "no": (["nomad"], 4),
        "nomad check --var-f": (["--var-file"], 4),
        "nomad check -o j": (["json"], 4),
        "nomad ": (["check"], 4),
        "nomad check ": ([], 0),
    }
    assert {line: complete(namespace, line) for line in expected} == expected


def test_names_from_the_cluster(make_namespace):
    namespace = make_namespace(level=None)
    add_workloads(namespace)
    expected = {
        "exec w": (["web-0"], 4),
        "exec dep": (["deploy/"], 6),
        "exec deploy/": (["deploy/web"], 4),
        "exec web-0 ": ([], 4),
        "exec web-0 -itc ": (["app", "side"], 4),
        "shell --like deploy/web --container=s": (["side"], 4),
        "reach --to deployment/w": (["deployment/web"], 4),
        "-n default exec w": ([], 4),
        "exec -n=default w": ([], 4),
        "exec -n ": ([namespace.name], 4),
    }
    assert {line: complete(namespace, line) for line in expected} == expected
    namespace.grant([{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list"]}], cluster_wide=True)
    assert complete(namespace, "exec -n kube-s") == (["kube-system"], 4)


def test_runtimes_and_mounts_leave_the_report_alone(namespace):
    config, report = namespace.home / "config.yaml", namespace.home / "report.json"
    config.write_text(json.dumps({"runtimes": {"python3.11": "python"}, "mounts": {"data": "pvc:data:/data"}}))
    report.write_text("kept")
    assert complete(namespace, f"shell --report {report} --config {config} ") == (["python3.11"], 4)
    assert complete(namespace, f"shell --config {config} --mount d") == (["data"], 4)
    assert report.read_text() == "kept"


def test_another_plugin_is_never_run(namespace):
    config = with_plugin(namespace, "touch", str(namespace.home / "ran"))
    assert complete(namespace, f"exec --kubeconfig {config} pod/") == ([], 4)
    assert not (namespace.home / "ran").exists()


def test_our_plugin_lends_a_live_token_and_gets_no_new_one(make_namespace):
    namespace = make_namespace(level=None)
    add_workloads(namespace)
    source = ("service-account", "--kubeconfig", str(namespace.kubeconfig), "--context", "test", "--name", "user")
    config = with_plugin(namespace, "kubectl-secure", "credential", *source)
    assert complete(namespace, f"exec --kubeconfig {config} w") == ([], 4)
    namespace.kubectl("--kubeconfig", config, "get", "pods")
    assert complete(namespace, f"exec --kubeconfig {config} w") == (["web-0"], 4)


def test_a_slow_server_is_given_up_on(namespace, relay):
    relay.latency = 10
    began = time.monotonic()
    assert complete(namespace.through(relay), "exec pod/") == ([], 4)
    assert time.monotonic() - began < 6


@pytest.mark.parametrize("program", [[SCRIPT], [isolation.PLUGIN, "__complete"]], ids=["script", "hidden"])
@pytest.mark.parametrize("words", [["exec", "pod/"], ["shell", "--context", ""], ["shell", "--keep=maybe", ""]])
def test_a_fault_is_silent(workstation, program, words):
    broken = workstation.home / "broken"
    broken.write_text("{[")
    done = subprocess.run([*program, *words], env=workstation.env | {"KUBECONFIG": str(broken)}, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b":4\n", b"")


def test_where_a_pod_may_run(policy_namespace):
    namespace = policy_namespace.namespace
    assert complete(namespace, "shell --node-selector ") == ([], 4)
    runtime_class = {"metadata": {"name": namespace.name}, "handler": "runc"}
    policy_namespace.create("/apis/node.k8s.io/v1/runtimeclasses", runtime_class)
    rule = {"apiGroups": ["", "node.k8s.io"], "resources": ["nodes", "runtimeclasses"], "verbs": ["list"]}
    namespace.grant([rule], cluster_wide=True)
    expected = {
        "shell --node-selector kubernetes.io/o": (["kubernetes.io/os="], 6),
        "run --node-selector=a=b,kubernetes.io/os=": (["a=b,kubernetes.io/os=linux"], 4),
        f"shell --runtime-class {namespace.name}": ([namespace.name], 4),
        "exec --seccomp n": (["none"], 4),
    }
    assert {line: complete(namespace, line) for line in expected} == expected
