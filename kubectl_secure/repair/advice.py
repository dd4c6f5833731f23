"""What to do about a violation that was not, or cannot be, repaired."""

from collections.abc import Mapping

from kubectl_secure.errors import Refused
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.volumes import has_lasting_mounts
from kubectl_secure.rbac.roles import Denial, advice_for_denial, parse_denial
from kubectl_secure.refusals.engines.webhook import NO_DRY_RUN
from kubectl_secure.refusals.prose import keys, resource_fields, topics
from kubectl_secure.refusals.topics import Topic
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.proposals import USER_SUPPLIED_TOPICS
from kubectl_secure.repair.responsibility import asked_entries, other_containers_at_fault, was_asked

_NO_FIELD_NAMED = "the rule does not say which field is at fault; ask the cluster's administrators what it wants"
_USE_OVERRIDES = "no change that we may make meets this rule; kubectl secure run --overrides can set any field"
_LONG_RUNNING_HINTS = {
    "probes": "a lasting pod needs a real probe; pass one with --overrides",
    "deadline": "a lasting pod gets a deadline only if you pass activeDeadlineSeconds with --overrides",
    "owner": "a lasting pod needs a controller here: kubectl create deployment; with --rm, run uses a Job",
}


def _role_hint(denial: Denial) -> str:
    permission = denial.permission
    plural, slash, subresource = permission.resource.partition("/")
    resource = ".".join(filter(None, (plural, permission.group))) + slash + subresource
    role = f"role kubectl-secure -n {denial.namespace}" if denial.namespace else "clusterrole kubectl-secure"
    return f"ask to be bound to this role: kubectl create {role} --verb={permission.verb} --resource={resource}"


def remedy(violation: Violation, *, flags: bool = True) -> str:
    """For someone who has only the refusal, and a manifest to edit."""
    if general := _not_about_the_pod(violation):
        return general
    advice = []
    for topic in topics(violation):
        flag = f" ({_flag(topic, violation)})" if flags and topic.name in USER_SUPPLIED_TOPICS and topic.flag else ""
        advice.append(topic.remedy + flag)
    return "; ".join(advice) or _NO_FIELD_NAMED


def refusal(
    violations: list[Violation], draft: Draft, namespace_ids: Mapping[str, int], *, repair: bool = True
) -> Refused:
    """Exit 77: each rule in its own words, and what to type next."""
    lines = [f"{violation.rule}: {violation.message or 'no reason given'}" for violation in violations]
    hints = [hint for violation in violations for hint in _hints(violation, draft, namespace_ids, repair)]
    return Refused("refused by " + "\nand by ".join(lines), *dict.fromkeys(hints))


def _not_about_the_pod(violation: Violation) -> str | None:
    if violation.outage:
        if NO_DRY_RUN in violation.message:
            return "this is no verdict on the pod: the webhook can judge only a real request"
        return "this is no verdict on the pod: try again, and tell the cluster's administrators if it lasts"
    denial = parse_denial(violation.message) if violation.engine == "rbac" else None
    if denial:
        return _role_hint(denial)
    if violation.engine in ("psp", "scc") and not violation.paths:
        return "no change to the pod helps: ask for the right to `use` one, or try another --service-account"
    if violation.engine == "quota" and not topics(violation):
        return f"free some of it, or ask for more: kubectl describe quota {violation.policy}".strip()
    return None


def _hints(violation: Violation, draft: Draft, namespace_ids: Mapping[str, int], repair: bool) -> list[str]:
    role_request = advice_for_denial(violation.message) if violation.engine == "rbac" else None
    general = role_request or _not_about_the_pod(violation)
    if general:
        return [general]
    if others := other_containers_at_fault(violation, draft):
        names = ", ".join(others)
        if draft.purpose == "debug":
            return [
                f"the fault is in the existing pod ({names}), not in our container; try kubectl secure shell --like"
            ]
        return [
            f"the offender is {names}, a sidecar that the cluster injected and that we cannot change; "
            "ask its owners, or opt out with the injector's own label or annotation if you may"
        ]
    about = topics(violation)
    # A rule often lists fields that are already as it wants them. Those that the user can act on matter most.
    actionable = [topic for topic in about if topic.name in USER_SUPPLIED_TOPICS or was_asked(topic, draft, violation)]
    hints = [_hint(topic, violation, draft, namespace_ids) for topic in actionable or about]
    if not repair and not actionable:
        return ["without --no-repair, a repair would be tried", *hints]
    if not about and namespace_ids.get("uid") and has_lasting_mounts(draft.pod):
        hints.append(_namespace_ids_hint(namespace_ids))
    return hints or [_NO_FIELD_NAMED]


def _hint(topic: Topic, violation: Violation, draft: Draft, namespace_ids: Mapping[str, int]) -> str:
    flag = _flag(topic, violation)
    if topic.name in ("labels", "annotations", "env") and (given := asked_entries(topic, draft, violation)):
        return f"you asked for {', '.join(given)}, so it was left alone; change or drop {flag}"
    if topic.name in USER_SUPPLIED_TOPICS and flag:
        return f"{'choose another with' if topic.name in ('image', 'namespace') else 'pass'} {flag}"
    if was_asked(topic, draft, violation):
        if topic.name == "resources":
            sizes = str(draft.asked_main.get("resources"))
            flag = " and ".join(f"--{name}" for name in ("cpu", "memory") if name in sizes and name in flag)
        change = f"; change or drop {flag.partition(' or ')[0]}" if flag else ""
        return f"you asked for this value, by flag, config or --like, so it was left alone{change}"
    if topic.family == "identity" and namespace_ids.get("uid") and has_lasting_mounts(draft.pod):
        return _namespace_ids_hint(namespace_ids)
    if draft.purpose == "debug" and not topic.fields[0].startswith("/spec/containers/0/securityContext"):
        return "an ephemeral container cannot change that; try kubectl secure shell --like"
    if draft.purpose == "run" and topic.name in _LONG_RUNNING_HINTS:
        return _LONG_RUNNING_HINTS[topic.name]
    if topic.name == "seccomp":
        return "a repair never weakens seccomp; choose for yourself with --seccomp localhost/PROFILE or --seccomp none"
    if violation.engine == "quota":
        return f"ask for what the quota has left with {flag}, or free some: kubectl describe quota {violation.policy}"
    return f"no value that we may choose passes; pass {flag}" if flag else _USE_OVERRIDES


def _namespace_ids_hint(namespace_ids: Mapping[str, int]) -> str:
    flags = " ".join(f"--{setting} {namespace_ids[setting]}" for setting in ("uid", "gid") if setting in namespace_ids)
    return f"the namespace's other pods pass with {flags}; with a volume mounted, taking on their user is your choice"


def _flag(topic: Topic, violation: Violation) -> str:
    if topic.name in ("labels", "annotations"):
        return " ".join(f"--{topic.name} {key}=VALUE" for key in keys(violation, topic.name)) or topic.flag
    if topic.name == "resources":
        named = [
            name for name in ("cpu", "memory") if any(field.endswith(name) for field in resource_fields(violation))
        ]
        return " and ".join(f"--{name} AMOUNT" for name in named)
    return topic.flag
