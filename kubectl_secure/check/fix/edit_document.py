"""Turn the difference between a workload and its edited self into splices of the document that holds it."""

from typing import Any

from kubectl_secure.objects.findings import Path
from kubectl_secure.yamltext.splice import Splicer
from kubectl_secure.yamltext.tree import Node


def shared_anchor(root: Node, prefix: Path, path: Path) -> str:
    """The anchor on the way to a workload's field that something outside that workload also uses, if there is one."""
    route = [root]
    for key in prefix:
        route += route[-1].route(key)
    workload = route[-1]
    for key in path:
        if not (steps := route[-1].route(key)):
            break
        route += steps
    for node in route:
        anchored = node.target or node
        places = (anchored.start, *anchored.aliases) if anchored.aliases else ()
        if workload.target or not all(workload.start <= place < workload.end for place in places):
            return (workload if workload.target else anchored).anchor
    return ""


def same(one: Any, other: Any) -> bool:
    """Python's own comparison takes 0 for false, and NaN for nothing."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(value, other[key]) for key, value in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return type(one) is type(other) and (one == other or (one != one and other != other))


class Rewriter:
    """Walks in the order of the text, so an anchor is edited before its aliases are seen.

    An alias that is then right is left alone, and any other is overridden where it stands.
    """

    def __init__(self, splicer: Splicer) -> None:
        self._splicer = splicer
        self._changed: dict[Node, Any] = {}

    def rewrite(self, node: Node, old: dict[str, Any], new: dict[str, Any]) -> None:
        self._changed = {node: new} if node.aliases else {}
        self._mapping(node, old, new)

    def _child(self, parent: Node, index: int, old: Any, new: Any) -> None:
        node = parent.children[index]
        if node.target:
            self._alias(parent, index, self._changed.get(node.target, old), new)
            return
        if same(old, new):
            if not (self._changed and node.children):
                return
        elif node.aliases:
            self._changed[node] = new
        if node.is_mapping and isinstance(new, dict) and old.keys() & new.keys():
            self._mapping(node, old, new)
        elif node.is_list and isinstance(new, list) and 0 < len(old) <= len(new):
            for at, item in enumerate(old):
                self._child(node, at, item, new[at])
            if len(new) > len(old):
                self._splicer.add(node, new[len(old) :])
        else:
            self._splicer.replace(parent, index, new)

    def _alias(self, parent: Node, index: int, inherited: Any, new: Any) -> None:
        if same(inherited, new):
            return
        if isinstance(inherited, dict) and isinstance(new, dict) and inherited and inherited.keys() <= new.keys():
            self._splicer.replace(parent, index, _differing(new, inherited), merging=True)
        else:
            self._splicer.replace(parent, index, new)

    def _mapping(self, node: Node, old: dict[str, Any], new: dict[str, Any]) -> None:
        # Of a repeated key, the last counts.
        own = {name.text: 2 * at + 1 for at, (name, _) in enumerate(node.pairs)}
        for key, index in own.items():
            if key in old and key in new:
                self._child(node, index, old[key], new[key])
        inherited: dict[str, Any] = {}
        for source in reversed(node.merged):
            unchanged = {key: value for key, value in old.items() if source.route(key)}
            inherited |= self._changed.get(source.target or source, unchanged)
        gone = old.keys() - new.keys()
        if inherited.keys() - new.keys():  # A merged key cannot be taken out, so the rest are written out.
            gone, inherited = gone | {"<<"}, {}
        more = {key: value for key, value in _differing(new, inherited).items() if str(key) not in own}
        if own.keys() <= gone:
            key, *_ = more
            self._splicer.put(node, key, more.pop(key), replacing=gone)
        elif gone:
            self._splicer.remove(node, gone)
        if more:
            self._splicer.add(node, more)


def _differing(new: dict[str, Any], inherited: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in new.items() if key not in inherited or not same(value, inherited[key])}
