"""The pure code against independent statements of the same rules."""

import copy
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity as reference_quantity

from kubectl_secure.errors import UsageError
from kubectl_secure.objects.fields import containers, literal
from kubectl_secure.objects.quantity import parse_quantity
from kubectl_secure.podspec.build import bare_pod, with_defaults
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.options import PodOptions
from kubectl_secure.podspec.overrides import apply_overrides, parse_overrides

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
texts = st.lists(st.sampled_from(["$", "$$", "(", ")", "A", "$(A)", "$(B)", " ", "\n", "é"])).map("".join)


def kubelet_expand(text: str, variables: dict[str, str]) -> str:
    """The rule of third_party/forked/golang/expansion: `$$` is `$`, and an unknown `$(NAME)` stays whole."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[0] == "$$" else variables.get(m[1], m[0]), text)


@seeded
@given(texts)
def test_literal_text_survives_the_kubelet(text):
    assert kubelet_expand(literal(text), {"A": "1", "B": "2"}) == text


@seeded
@given(texts)
def test_only_the_named_variables_expand(text):
    assert kubelet_expand(literal(text, ["A"]), {"A": "1", "B": "2"}) == text.replace("$(A)", "1")


@seeded
@given(
    st.from_regex(r"\+?([0-9]{1,6}(\.[0-9]{0,4})?|\.[0-9]{1,4})([numkMGTPE]|[KMGTPE]i|[eE]-?[0-9])?", fullmatch=True)
)
def test_quantities_agree_with_the_official_client(text):
    assert parse_quantity(text) == reference_quantity(text)


@pytest.mark.parametrize("text", ["", "-1", "1K", "1ki", "1MB", "1 Mi", "Mi", "1e", "NaN", "1,5", None])
def test_what_is_not_a_quantity(text):
    assert parse_quantity(text) is None


@pytest.mark.parametrize("text", ["null", "7", '{"a": NaN}', '{"a": 1e999}', '{"a": "\\ud800"}', "[" * 5000])
def test_overrides_that_the_server_could_not_read(text):
    with pytest.raises(ValueError, match=r"JSON|more than"):
        parse_overrides(text)


@pytest.mark.parametrize("kind", ["strategic", "merge", "json"])
def test_any_value_in_overrides_gives_a_hardened_pod_or_a_usage_error(kind):
    fields = ("name", "env", "securityContext", "securityContext.capabilities", "securityContext.runAsNonRoot")
    for path in fields:
        for value in (None, 7, "x", [], [None], [{"name": []}], {}, {"name": None}):
            for key in reversed(path.split(".")):
                value = {key: value}
            entry = {"name": "web"} | value
            patch = {"spec": {"containers": [entry]}}
            if kind == "json":
                patch = [{"op": "replace", "path": "/spec/containers/0", "value": entry}]
            try:
                asked = apply_overrides(bare_pod("web", None, "web"), patch, kind)
            except UsageError:
                continue
            draft = Draft(asked, copy.deepcopy(asked), next(containers(asked))["name"], "run")
            pod = with_defaults(draft, PodOptions(), try_image_user=False).pod
            assert all(c["securityContext"]["runAsNonRoot"] is not None for c in containers(pod)), json.dumps(patch)
