"""Real kubectl reads scalars, keys and merges as the loader does."""

import json
import random
import subprocess

from kubectl_secure.yamltext.loader import load_documents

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
