"""GKE Warden: JSON that maps each constraint to its messages, then a line that names the user, which is left out."""

import re

from kubectl_secure.refusals.engines.syntax import one_line, split_at_names, split_webhook_prefix
from kubectl_secure.refusals.violation import Violation

# A warning from one of Autopilot's mutating webhooks.
_MUTATION_NOTICE = re.compile(r"(?P<mutator>autopilot-[a-z-]{1,60}): ?(?=Autopilot |The )")
# A key of the JSON map, up to the start of its first message. A paste may have cut the JSON short.
_CONSTRAINT = re.compile(r'"\[denied by ([^\]\s]{1,300})\]" ?: ?\["')


def parse(text: str) -> list[Violation]:
    webhook, body = split_webhook_prefix(text)
    line = one_line(body).partition("Requested by user:")[0]
    notice = _MUTATION_NOTICE.search(line)
    if notice:
        return [Violation("gke-warden", notice["mutator"], line[notice.end() :])]
    if not webhook.endswith("networking.gke.io") and "GKE Warden rejected" not in line:
        return []
    violations = []
    for constraint, rest in split_at_names(_CONSTRAINT, line):
        listed = rest.rpartition('"]')[0] or rest
        for message in re.split(r'" ?, ?"', listed):
            violations.append(Violation("gke-warden", constraint, message.replace('\\"', '"')))
    return violations or [Violation("gke-warden", "", line.strip())]
