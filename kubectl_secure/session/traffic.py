"""Keep a shell with an application's labels from taking its traffic, or being taken for one of its pods."""

from functools import partial

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.errors import Refused
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.kinds import SERVICE, WORKLOAD_KINDS, Kind
from kubectl_secure.podspec.draft import LABELS
from kubectl_secure.terminal.console import console

_SELECTING_KINDS = (SERVICE, *(kind for kind in WORKLOAD_KINDS.values() if kind.adopts_pods))
_TEMPLATE_HASH = "pod-template-hash"
_TOLERATE_UNREADY = "service.alpha.kubernetes.io/tolerate-unready-endpoints"


class SelectorCheck:
    """The lists are asked for at once if the pod has labels besides ours, so that they overlap the dry-run."""

    def __init__(self, client: Client, pod: Object) -> None:
        self._client = client
        self._lists: dict[Kind, Background[list[Object] | None]] = {}
        self._ask(pod)

    def refuse_if_selected(self, admitted: Object) -> None:
        """Judge the pod that the server returned, since a mutating policy may add labels."""
        self._ask(admitted)
        labels = dig(admitted, "metadata", "labels") or {}
        has_controller = any(owner.get("controller") for owner in dig(admitted, "metadata", "ownerReferences") or [])
        for kind, listing in self._lists.items():
            if kind != SERVICE and has_controller:
                continue
            items = listing.result()
            if items is None and kind == SERVICE:
                console.note("you may not list Services, so one that publishes unready addresses would not be noticed")
            for item in items or []:
                if not _selects(kind, item, labels):
                    continue
                if kind != SERVICE or _publishes_unready(item):
                    raise _refusal(kind, item)
                if not admitted["spec"].get("readinessGates"):
                    raise Refused(
                        f"Service {item['metadata']['name']} selects this pod, by a label that policy adds",
                        "pass that label with --labels, which keeps the pod from becoming ready",
                    )

    def _ask(self, pod: Object) -> None:
        labels = dig(pod, "metadata", "labels") or {}
        if self._lists or labels.items() <= LABELS.items():
            return
        for kind in _SELECTING_KINDS:
            # A Deployment's ReplicaSets, which are many, select by this label too.
            skip_deployments = kind.name == "ReplicaSet" and _TEMPLATE_HASH not in labels
            query = {"labelSelector": f"!{_TEMPLATE_HASH}"} if skip_deployments else {}
            path = api_path(kind.plural, pod["metadata"]["namespace"], api=kind.api_version)
            self._lists[kind] = Background(partial(self._client.find_items, path, query))


def _selector(kind: Kind, item: Object) -> Object:
    selector: Object = item["spec"].get("selector") or {}
    return {"matchLabels": selector} if selector and kind.has_plain_selector else selector


def _selects(kind: Kind, item: Object, labels: dict[str, str]) -> bool:
    # Imported here, since most shells have no labels to check.
    from kubectl_secure.objects.selectors import parse_selector

    selector = _selector(kind, item)
    return bool(selector) and parse_selector(selector, "a selector").matches(labels)


def _publishes_unready(service: Object) -> bool:
    tolerates = dig(service, "metadata", "annotations", _TOLERATE_UNREADY) == "true"
    return bool(service["spec"].get("publishNotReadyAddresses")) or tolerates


def _refusal(kind: Kind, item: Object) -> Refused:
    name, selector = item["metadata"]["name"], _selector(kind, item)
    keys = [*(selector.get("matchLabels") or {}), *(term["key"] for term in selector.get("matchExpressions") or [])]
    hint = f"it selects by {', '.join(dict.fromkeys(keys))}; leave one of those out of --labels and the config's labels"
    if kind == SERVICE:
        return Refused(f"Service {name} would send traffic to this pod, since it publishes unready addresses", hint)
    return Refused(f"{kind.name} {name} would adopt this pod, and could then delete it or one of its own", hint)
