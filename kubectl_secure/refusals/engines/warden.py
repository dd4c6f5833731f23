"""GKE Warden: JSON that maps each constraint to its messages, then a line that names the user, which is left out."""

import re

from kubectl_secure.refusals.engines.wire import flat, webhook
from kubectl_secure.refusals.violation import Violation

_MUTATOR = re.compile(r"(autopilot-[a-z-]{1,60}): ?(?=Autopilot |The )")


def parse(text: str) -> list[Violation]:
    name, body = webhook(text)
    words = flat(body).partition("Requested by user:")[0]
    if notice := _MUTATOR.search(words):
        return [Violation("gke-warden", notice[1], words[notice.end() :])]
    if not (name.endswith("networking.gke.io") or "GKE Warden rejected" in words):
        return []
    parts = re.split(r'"\[denied by ([^\]\s]{1,300})\]" ?: ?\["', words)
    violations = [
        Violation("gke-warden", constraint, message.replace('\\"', '"'))
        for constraint, messages in zip(parts[1::2], parts[2::2], strict=True)
        for message in re.split(r'" ?, ?"', (messages + " ").rpartition('"]')[0] or messages)
    ]
    return violations or [Violation("gke-warden", "", words.strip())]
