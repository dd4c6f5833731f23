"""Settings that change little for the user: the pull policy, service links, DNS, the OS and the like."""

import contextlib
import ipaddress
from collections.abc import Iterator

from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.refusals.numbers import Unit
from kubectl_secure.refusals.vocabulary import CONTAINER
from kubectl_secure.repair.editor import Editor
from kubectl_secure.repair.fields.field import (
    EVERYWHERE,
    NEW_PODS,
    THROWAWAY_PODS,
    Basis,
    Candidate,
    Field,
    Guessing,
    Question,
    always,
    on_containers,
    on_pod,
    says,
)
from kubectl_secure.repair.fields.ranking import from_text

_MAX_NAMESERVERS = 3
# From resolv.conf(5).
_NUMERIC_DNS_OPTIONS = {"ndots": 2, "timeout": 2, "attempts": 2}
_PLAIN_DNS_OPTIONS = ("edns0", "rotate", "single-request", "single-request-reopen", "use-vc", "trust-ad", "no-aaaa")
_MAX_DNS_NUMBER = 30


def _pull_policy_candidates(question: Question) -> Iterator[Candidate]:
    """`Never` fails on a node that lacks the image, so it is tried only where it is named, and last."""
    named = question.choices(("Always", "IfNotPresent"))
    yield from (Candidate(policy, Basis.STATED) for policy in named)
    yield from (Candidate(policy, Basis.DEFAULT) for policy in ("Always", "IfNotPresent") if policy not in named)
    yield from map(Candidate, question.choices(["Never"]))


def _nameservers(question: Question) -> list[str]:
    """A public address would send the pod's lookups outside, and may be no address at all but a section's number."""
    addresses = []
    for word in question.refusal.words:
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(word.text).is_private and not word.is_warned_against:
                addresses.append(word.text)
    return list(dict.fromkeys(addresses))[:_MAX_NAMESERVERS]


def _dns_policy_candidates(question: Question) -> Iterator[Candidate]:
    """Another policy changes which names resolve, so it is tried only where it is named."""
    for policy in question.choices(("ClusterFirst", "Default", "ClusterFirstWithHostNet", "None")):
        servers = _nameservers(question) if policy == "None" else []
        if servers or policy != "None":
            yield Candidate((policy, servers), Basis.STATED)


def _write_dns_policy(editor: Editor, value: tuple[str, list[str]]) -> None:
    policy, servers = value
    editor.set_on_pod(("spec", "dnsPolicy"), policy)
    if servers:
        editor.set_on_pod(("spec", "dnsConfig", "nameservers"), servers)


def _dns_options_candidates(question: Question) -> Iterator[Candidate]:
    words = {word.text.lower(): word for word in question.refusal.words}
    plain = dict.fromkeys(name for name in _PLAIN_DNS_OPTIONS if name in words)
    numeric = [name for name in _NUMERIC_DNS_OPTIONS if name in words] or ([] if plain else ["ndots"])
    given = {name: words[name].value for name in numeric if name in words and (words[name].value or "").isdecimal()}
    numbers = [int(str(each.value)) for each in question.own if str(each.value).isdecimal()]
    numbers += from_text(question, Unit.NONE)
    for number in dict.fromkeys([*(number for number in numbers if number <= _MAX_DNS_NUMBER), None, 1]):
        chosen = {name: str(number or _NUMERIC_DNS_OPTIONS[name]) for name in numeric}
        yield Candidate(chosen | given | plain, Basis.STATED if number in numbers or given else Basis.GUESS)


def _write_dns_options(editor: Editor, options: dict[str, str | None]) -> None:
    entries: list[Object] = [{"name": name} | ({"value": value} if value else {}) for name, value in options.items()]
    editor.set_on_pod(("spec", "dnsConfig", "options"), entries)


def _describe_dns_options(options: dict[str, str | None], _: object) -> str:
    return "set DNS option " + " ".join(f"{name}:{value}" if value else name for name, value in options.items())


def _write_without_readiness_gate(editor: Editor, _: None) -> None:
    # With labels of the user's, the gate is what keeps a Service from sending the pod traffic.
    if not dig(editor.draft.asked, "metadata", "labels"):
        editor.set_on_pod(("spec", "readinessGates"), None)


PULL_POLICY = Field(
    paths=(f"{CONTAINER}/imagePullPolicy",),
    words=r"(?:image )?pull[ _-]?polic(?:y|ie)|always (?:be )?pull(?:ed)?|IfNotPresent",
    hides=(f"{CONTAINER}/image",),
    remedy="set imagePullPolicy",
    candidates=_pull_policy_candidates,
    write=on_containers("imagePullPolicy"),
    describe=says("set imagePullPolicy {}"),
    repairs=EVERYWHERE,
    guessing=Guessing.WITH_NODE_FEATURES,
    in_ephemeral=True,
)
SERVICE_LINKS = Field(
    paths=("/spec/enableServiceLinks",),
    words=r"service[ -]?link",
    remedy="set enableServiceLinks: false",
    candidates=always(False),
    write=on_pod("spec", "enableServiceLinks"),
    describe=says("turn service links off"),
    repairs=NEW_PODS,
    guessing=Guessing.ALWAYS,
)
TERMINATION_MESSAGE = Field(
    paths=(f"{CONTAINER}/terminationMessagePolicy",),
    words=r"termination message(?: policy)?|FallbackToLogsOnError",
    remedy="set terminationMessagePolicy: FallbackToLogsOnError",
    candidates=always("FallbackToLogsOnError"),
    write=on_containers("terminationMessagePolicy"),
    describe=says("set terminationMessagePolicy {}"),
    repairs=EVERYWHERE,
    guessing=Guessing.ALWAYS,
    in_ephemeral=True,
)
OPERATING_SYSTEM = Field(
    paths=("/spec/os/name",),
    spelt=r"os\.\??name|spec\.\??os",
    words="operating system",
    path_pattern="^/spec/os(?:/name)?",
    remedy="set os.name",
    candidates=always("linux"),
    write=on_pod("spec", "os", "name"),
    describe=says("set os.name {}"),
    repairs=NEW_PODS,
    guessing=Guessing.ALWAYS,
)
DNS_POLICY = Field(
    paths=("/spec/dnsPolicy",),
    words="dns policy",
    remedy="set dnsPolicy as the rule wants",
    candidates=_dns_policy_candidates,
    write=_write_dns_policy,
    describe=lambda value, _: " with nameservers ".join(
        filter(None, (f"set dnsPolicy {value[0]}", " ".join(value[1])))
    ),
    repairs=NEW_PODS,
)
DNS_OPTIONS = Field(
    paths=("/spec/dnsConfig/options",),
    spelt="dnsConfig|ndots",
    words="dns (?:option|config)|single-request(?:-reopen)?",
    path_pattern="/dnsConfig(?:/options(?:/.*)?)?",
    remedy="set dnsConfig.options as the rule wants",
    candidates=_dns_options_candidates,
    write=_write_dns_options,
    describe=_describe_dns_options,
    repairs=NEW_PODS,
    guessing=Guessing.ALWAYS,
)
READINESS_GATE = Field(
    paths=("/spec/readinessGates",),
    words="readiness gate",
    remedy="remove the readiness gate",
    candidates=always(None),
    write=_write_without_readiness_gate,
    describe=says("", unset="leave out our readiness gate"),
    repairs=THROWAWAY_PODS,
    guessing=Guessing.WITHOUT_CONVENIENCES,
)
