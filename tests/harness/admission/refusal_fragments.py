"""Fragments of every engine's refusals, from which a test or a benchmark makes texts that are hard to read."""

from kubectl_secure.refusals import prose
from kubectl_secure.refusals.pasted import find_refusals
from kubectl_secure.repair.advice import remedy
from kubectl_secure.repair.fields.identity import stated_ids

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
]


def read_fully(text):
    return [(prose.fields(v), remedy(v), stated_ids(v, "uid")) for v in find_refusals(text)]
