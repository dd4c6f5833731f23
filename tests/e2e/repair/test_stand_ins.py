"""The stand-ins print what the real engines were recorded printing."""

import re

import yaml

from tests.harness.admission import stand_ins
from tests.harness.admission.policy_namespace import effective
from tests.harness.shared_data import rows

BLOCKED = re.compile(r"\n\nresource Pod/(.*)/(.*) was blocked due to the following policies \n\n(.*)", re.DOTALL)
MISMATCH = re.compile(r"validation error: (.*) rule [\w-]+ failed at path (\S+)")


def recorded(webhook: str) -> list[str]:
    """The messages of one webhook, without what kubectl and the API server put before them."""
    prefix = f'admission webhook "{webhook}" denied the request: '
    texts = [row["text"] for row in rows("data/engine-messages.jsonl")]
    return [text.partition(prefix)[2] for text in texts if prefix in text]


def kyverno_refusals() -> list[tuple[str, dict, dict]]:
    """Each message with its pod and its failures. The record lacks the last line feed."""
    refusals = []
    for message in recorded(stand_ins.KYVERNO):
        namespace, name, body = BLOCKED.fullmatch(message).groups()
        refusals.append((f"{message}\n", {"metadata": {"namespace": namespace, "name": name}}, yaml.safe_load(body)))
    return refusals


def test_kyvernos_list_of_failures():
    refusals = kyverno_refusals()
    assert len(refusals) >= 40
    for message, pod, failures in refusals:
        assert stand_ins.kyverno_blocked(pod, failures).status["message"] == message


def test_kyvernos_words_for_a_pattern():
    compared = 0
    for _, pod, failures in kyverno_refusals():
        texts = [(policy, rule, text) for policy, rules in failures.items() for rule, text in rules.items()]
        for policy, rule, text in texts:
            if match := MISMATCH.fullmatch(text):
                sentence, path = match.groups()
                # Kyverno ends the policy's message with one full stop, whether or not it had one.
                for message in (sentence, sentence.removesuffix(".")):
                    denial = stand_ins.kyverno_denial(pod, policy, rule, message, path)
                    assert denial == stand_ins.kyverno_blocked(pod, {policy: {rule: text}})
                compared += 1
    assert compared >= 30


def test_gatekeepers_list_of_violations():
    messages = recorded(stand_ins.GATEKEEPER)
    assert len(messages) >= 10
    for message in messages:
        violations = re.findall(r"^\[(\S+)\] (.*)$", message, re.MULTILINE)
        assert stand_ins.gatekeeper_denial(violations).status["message"] == message


def test_the_folded_form_holds_the_same_failures_on_more_lines():
    for message, pod, failures in kyverno_refusals():
        folded = stand_ins.kyverno_blocked(pod, failures, folded=True).status["message"]
        assert yaml.safe_load(BLOCKED.fullmatch(folded)[3]) == failures
        if any(len(line) > 160 for line in message.splitlines()):
            assert folded.count("\n") > message.count("\n")


def test_an_older_kyvernos_folded_refusal_is_repaired(policy_namespace):
    wanted = {"spec": {"containers": [{"securityContext": {"readOnlyRootFilesystem": True}}]}}
    message = "The platform handbook, which the platform team keeps, says what every pod of this cluster must do."
    policy = stand_ins.kyverno(policy_namespace, wanted, message, folded=True)
    outcome = policy_namespace.admitted()
    assert effective(outcome.pod, "readOnlyRootFilesystem")
    assert [(repair["engine"], policy in repair["policy"]) for repair in outcome.repairs] == [("kyverno", True)]
