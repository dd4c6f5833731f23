"""Text becomes the data that kubectl would send."""

import json
import random
import subprocess

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from kubectl_secure.errors import InputError
from kubectl_secure.yamltext.loader import load_documents, parse

SCALARS = """
    y Y yes Yes YES yEs n N no on ON oN off true TRUE tRue ~ null Null nULL 0 -0 +1 0644 -0644 0o7 0O7 0o8 08 0999 0x1F
    -0x1f 0X_f 0b101 -0b11 0B1 1_000 _1 +_1 1_ 1e3 1E+3 1e-3 1.0 1.10 1. .5 ._5 .5_0 +.5 . 1e 1e999 1:30 190:20:30.15
    2001-12-14 2001-12-14T21:59:43Z 9223372036854775807 1.2.3 100m = 0x 1e6 123456.5 0.00001 'yes' "0644"
""".split()  # noqa: SIM905
TAGGED = ["!!str 1", "!!int '1'", "!!float 1", "!!bool yes", "!!binary aGk=", "!Ref 1", "! 1", "!!timestamp 2001-12-14"]
STRUCTURES = [
    "{a: 1, a: 2}",
    "{a: {b: 1}, a: {c: 2}}",
    "{a: 1, a: null}",
    "{<<: {a: 1}, a: 2}",
    "{a: 2, <<: {a: 1}}",
    "{<<: [{a: 1}, {a: 2, b: 2}]}",
    "{<<: {a: 1}, <<: {a: 2}}",
    "{'<<': {a: 1}, b: <<}",
    "[&x {a: 1}, {<<: *x, b: 2}, &x 3, *x]",
    "[&x [&x 1], *x]",
]
HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\nspec:\n"


def as_kubectl_reads(kubectl, text):
    command = [kubectl, "patch", "--local", "-f-", "--type=json", "-p[]", "-ojson"]
    done = subprocess.run(command, input=text.encode(), capture_output=True, env={"KUBECONFIG": "/dev/null"})
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_values_and_keys_are_those_of_real_kubectl(cluster):
    choose = random.Random(1)
    made = ["".join(choose.choices("0011789_.+-eExob", k=choose.randint(2, 6))) for _ in range(3000)]
    scalars = [*SCALARS, *(text for text in made if text != "---")]
    keys = [f"{text}: 1" for text in scalars if text not in ("~", "null", "Null")]
    cases = [*scalars, *TAGGED, *STRUCTURES, *keys]
    text = HEAD + "".join(f"- {case}\n" for case in cases)
    ours, theirs = load_documents(text)[0]["spec"], as_kubectl_reads(cluster.kubectl_path, text)["spec"]
    differences = [
        (case, mine, real)
        for case, mine, real in zip(cases, ours, theirs, strict=True)
        if mine != real or isinstance(mine, bool) != isinstance(real, bool)
    ]
    assert differences == []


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
