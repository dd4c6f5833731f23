"""Fragments of every engine's refusals, from which a test or a benchmark makes texts that are hard to read."""

from kubectl_secure.refusals.pasted import find_refusals
from kubectl_secure.repair.remedies import pointers, read, remedy

HOOK = 'admission webhook "policy.example.com" denied the request: '


# The first 12 are the starts of refusals.
PIECES = [
    HOOK,
    'violates PodSecurity "restricted:latest": ',
    "ValidatingAdmissionPolicy 'a' denied request: ",
    "[a-b] ",
    "was blocked due to the following policies\n",
    "unable to validate against any security context constraint: ",
    "PodSecurityPolicy: unable to admit pod: [",
    "exceeded quota: q, requested: cpu=1, used: cpu=",
    " limited: ",
    'GKE Warden rejected "[denied by a]":["',
    "Policy a failed: ",
    "maximum cpu usage per Pod is 1",
    "must specify ",
    "spec.containers[0].",
    "Invalid value",
    ": ",
    "failed at path /",
    "label ",
    "container ",
    '"a", ',
    "\n",
    "  a:",
    "<",
    "[",
    "{",
    "(",
    "'",
    '\\"',
    "a",
    "-",
    ".",
    "1",
    " ",
    "e [",
    "image <",
    "(policy ",
    "Found at:",
    "capabilities ",
    "failed expression: ",
    "object.spec",
    " && ",
    "runAsUser must be ",
    "memory limit ",
    "1Gi",
    "^",
]


def read_fully(text):
    return [(pointers(refusal), remedy(refusal)) for refusal in map(read, find_refusals(text))]
