import pytest

from kubectl_secure.check.offline import judge
from kubectl_secure.check.schema.validation import check_schema
from kubectl_secure.objects.api_schema import FieldType, _parse_type
from kubectl_secure.objects.findings import Edit, pointer
from kubectl_secure.objects.kinds import WORKLOAD_KINDS, WorkloadKind
from kubectl_secure.objects.workload import Workload
from kubectl_secure.pod_security.levels import Level
from tests.harness.generated_pods import restricted_pod

POD = ("spec", "securityContext")
APP = ("spec", "containers", 0)
CONTEXT = (*APP, "securityContext")


def deployment(path=("metadata", "name"), value="p", **top):
    template = {key: restricted_pod()[key] for key in ("metadata", "spec")}
    manifest = {"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"template": template}} | top
    return Workload(manifest).edited([Edit(path, value)])


@pytest.mark.parametrize(
    ("path", "value", "remedy", "harmless"),
    [
        ((*CONTEXT, "procMount"), "DefaultProcMount", "Spell it Default.", True),
        ((*CONTEXT, "procMount"), "UnmaskedProcMount", "Spell it Unmasked.", False),
        ((*POD, "seccompProfile", "type"), "runtime/default", "Spell it RuntimeDefault.", True),
        ((*POD, "seccompProfile", "type"), "unconfined", "Spell it Unconfined.", False),
        ((*POD, "fsGroupChangePolicy"), "Never", "Use one of Always, OnRootMismatch.", False),
        *[
            ((*parent, field), value, "It belongs in the pod's spec.", not value)
            for parent in (POD, CONTEXT)
            for field in ("hostNetwork", "hostPID", "hostIPC")
            for value in (True, False)
        ],
        ((*POD, "capabilities"), {}, "It belongs in a container's securityContext.", False),
        ((*CONTEXT, "readOnlyRootFileSystem"), True, "Spell it readOnlyRootFilesystem.", False),
        ((*APP, "comand"), ["sh"], "Did you mean command?", False),
        ((*APP, "image"), 1.5, "Put it in quotes.", False),
        ((*APP, "args"), "sh", "Make it a list.", False),
        ((*POD, "runAsUser"), True, "Make it a whole number.", False),
        ((*APP, "resources", "limits", "memory"), "1GB", "Make it a quantity", False),
        (("spec", "containers"), None, "List them in spec.template.spec.containers.", False),
    ],
)
def test_a_mistake_gets_its_place_and_its_correction(path, value, remedy, harmless):
    workload = deployment(path, value)
    (finding,) = check_schema(workload)
    assert (finding.fields, finding.in_pod) == (("/spec/template" + pointer(path),), False)
    assert finding.remedy.startswith(remedy)
    assert finding.harmless == harmless
    assert (judge(workload.edited(finding.edits), Level("restricted")).status == "pass") or not harmless


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ((*APP, "resources", "limits"), {"cpu": 0.5, "memory": "1e3", "example.com/gpu": 1}),
        ((*APP, "livenessProbe", "httpGet", "port"), "http"),
        ((*APP, "livenessProbe", "httpGet", "port"), 80),
        (("metadata", "creationTimestamp"), "2025-01-31T12:00:00Z"),
        (("spec", "volumes"), [{"name": "v", "emptyDir": {"sizeLimit": 1000}, "secret": None}]),
    ],
)
def test_what_the_models_type_loosely_is_accepted(path, value):
    assert check_schema(deployment(path, value)) == []


def test_an_old_api_version_names_the_one_to_use():
    (finding,) = check_schema(deployment(apiVersion="extensions/v1beta1"))
    assert finding.message == "Deployment is not served as extensions/v1beta1 since Kubernetes 1.16"
    assert finding.remedy == "Use apiVersion: apps/v1."


def test_a_field_outside_the_template_has_no_edit():
    (finding,) = check_schema(deployment(hostNetwork=False))
    assert (finding.fields, finding.edits, finding.harmless) == (("/hostNetwork",), (), False)


@pytest.mark.parametrize("text", ["dict(str, list[str])", "dict[str, list[str]]", "Dict[str, List[str]]"])
def test_each_generation_of_the_models_is_read(text):
    assert _parse_type(text, quantity=False) == FieldType("map", item=FieldType("list", item=FieldType("str")))


def test_a_kind_with_no_model_has_its_template_checked(monkeypatch):
    monkeypatch.setitem(WORKLOAD_KINDS, "Rollout", WorkloadKind("Rollout", "argoproj.io/v1alpha1", "rollouts"))
    rollout = deployment((*APP, "comand"), ["sh"], apiVersion="argoproj.io/v1alpha1", kind="Rollout")
    rollout.manifest["spec"]["strategy"] = {"canary": {}}
    (finding,) = check_schema(rollout)
    assert finding.fields == ("/spec/template/spec/containers/0/comand",)
