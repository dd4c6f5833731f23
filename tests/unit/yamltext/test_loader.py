"""Text becomes the data that kubectl would send."""

import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kubectl_secure.errors import InputError
from kubectl_secure.yamltext.loader import load_documents, parse


@pytest.mark.parametrize(
    ("text", "documents"),
    [
        ("", []),
        ("# nothing\n", []),
        ("a: yes\n---\n# nothing\n--- # here\nb: 0644\n...\n---", [{"a": True}, None, {"b": 420}, None]),
        ("%YAML 1.1\n---\na: 1e3\r\n---\r\nb: 1:30\r\n", [{"a": 1000}, {"b": "1:30"}]),
        ("a: |\n  ---\n---\n\ufeffb: 1\n", [{"a": "---\n"}, {"b": 1}]),
        ('{\n\t"a": "\\ud83d\\ude00\\/"\n}{"b": 1.0}\n', [{"a": "\U0001f600/"}, {"b": 1}]),
        ('{"a": 1}\n---\n{b: on}\n', [{"a": 1}, {"b": True}]),
    ],
)
def test_documents(text, documents):
    assert repr(load_documents(text)) == repr(documents)


# With no cache yet, Hypothesis builds its table of characters while it draws the first text.
@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=10,
    ),
    st.booleans(),
)
def test_any_json_is_read_back(value, escaped):
    assert load_documents(json.dumps([value], indent="\t", ensure_ascii=escaped)) == [[value]]


def test_an_alias_is_a_copy():
    [data] = load_documents("a: &x {b: {c: 1}}\nd: {<<: *x}\n")
    data["d"]["b"]["c"] = 2
    assert data["a"] == {"b": {"c": 1}}


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\n---\nb:\n\tc: 1\n", "line 4: .*not tabs"),
        ("a: 'open\n---\nb: 1\n", "line 1: found unexpected end"),
        ("a: 1\nb: \x00\n", "line 2: control characters"),
        ("a: &x 1\n---\nb: *x\n", r"line 3: the alias \*x has no anchor"),
        ("a: &x [*x]\n", "inside its own anchor"),
        ("<<: 1\n", "takes a mapping"),
        ("a: !!int x\n", "does not fit its tag, !!int"),
        ('{"a": 1}\n{"a": 1\n"b": 2}', "line 3: not valid JSON"),
        pytest.param("a: " + "[" * 100_000, "more than 100 levels", id="deep YAML"),
        pytest.param("[" * 100_000, "more than 100 levels", id="deep JSON"),
        pytest.param(f"a: &x {'[' * 60}{']' * 60}\nb: {'[' * 60}*x{']' * 60}", "100 levels", id="deep alias"),
        pytest.param(LAUGHS, "aliases expand", id="laughs"),
        pytest.param(f"a: &x {'x' * 100_000}\nb: [{'*x,' * 1000}]", "aliases expand", id="long text"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        load_documents(text)


def test_documents_are_counted_as_libyaml_does():
    text = "# a\n---\n---\na: 1\n...\n---\n# b\n---\nb: 1\n"
    assert [(item.index, item.data) for item in parse(text)[0]] == list(enumerate(yaml.safe_load_all(text)))


def test_a_file_of_faults_is_given_up():
    faults = parse("---\n]\n" * 5000)[1]
    assert (len(faults), faults[-1].problem) == (101, "more than 100 documents do not parse, so the rest was not read")
