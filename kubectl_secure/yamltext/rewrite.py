"""Turn the difference between a mapping's old and new data into splices of its text, with anchors and merges kept."""

import math
from collections.abc import Iterable
from typing import Any

from kubectl_secure.yamltext.splice import Splicer
from kubectl_secure.yamltext.tree import Node


def rewrite_mapping(splicer: Splicer, node: Node, old: dict[str, Any], new: dict[str, Any]) -> None:
    """`old` is what the node's text reads as now."""
    changed_anchors = {node: new} if node.has_aliases else {}
    _Rewriter(splicer, changed_anchors).mapping(node, old, new)


def shared_anchor(root: Node, object_path: Iterable[str | int], field_path: Iterable[str | int]) -> str:
    """An anchor on the way to an object's field that something outside the object also uses. Empty if there is none."""
    route = [root]
    for key in object_path:
        route += route[-1].nodes_to(key)
    owner = route[-1]
    if owner.alias_target:
        return owner.anchor
    for key in field_path:
        steps = route[-1].nodes_to(key)
        if not steps:
            break
        route += steps
    for node in route:
        anchored = node.alias_target or node
        if anchored.last_alias_start is None:
            continue
        if anchored.start < owner.start or anchored.last_alias_start >= owner.end:
            return anchored.anchor
    return ""


def same_data(one: Any, other: Any) -> bool:
    """As `==`, except that 0 differs from False and NaN equals NaN."""
    if type(one) is not type(other):
        return False
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(same_data(value, other[key]) for key, value in one.items())
    if isinstance(one, list):
        return len(one) == len(other) and all(map(same_data, one, other))
    if isinstance(one, float) and math.isnan(one):
        return math.isnan(other)
    return bool(one == other)


class _Rewriter:
    """Walks in the order of the text, so an anchor is edited before its aliases are seen.

    An alias that is then right is left alone, and any other is overridden where it stands.
    """

    def __init__(self, splicer: Splicer, changed_anchors: dict[Node, Any]) -> None:
        self._splicer = splicer
        # The new value of each edited node that has aliases.
        self._changed_anchors = changed_anchors

    def mapping(self, node: Node, old: dict[str, Any], new: dict[str, Any]) -> None:
        # The index of each key's value among the children. Of a repeated key, the last counts.
        written = {key.text: 2 * pair + 1 for pair, (key, _) in enumerate(node.pairs)}
        for key, index in written.items():
            if key in old and key in new:
                self._child(node, index, old[key], new[key])

        removed = old.keys() - new.keys()
        inherited = self._merged_values(node, old)
        if inherited.keys() - new.keys():
            # A merged key cannot be removed, so the merge goes and its other keys are written out.
            removed.add("<<")
            inherited = {}
        added = {key: value for key, value in _differing(new, inherited).items() if str(key) not in written}
        if written.keys() <= removed:
            # The splicer cannot empty a mapping, so the first new pair takes the place of the old ones.
            first_key = next(iter(added))
            self._splicer.put(node, first_key, added.pop(first_key), replacing=removed)
        elif removed:
            self._splicer.remove(node, removed)
        if added:
            self._splicer.add(node, added)

    def _child(self, parent: Node, index: int, old: Any, new: Any) -> None:
        node = parent.children[index]
        if node.alias_target:
            self._alias(parent, index, self._changed_anchors.get(node.alias_target, old), new)
            return
        if same_data(old, new):
            may_hold_changed_alias = self._changed_anchors and node.children
            if not may_hold_changed_alias:
                return
        elif node.has_aliases:
            self._changed_anchors[node] = new
        if node.is_mapping and isinstance(new, dict) and old.keys() & new.keys():
            self.mapping(node, old, new)
        elif node.is_list and isinstance(new, list) and 0 < len(old) <= len(new):
            for position, item in enumerate(old):
                self._child(node, position, item, new[position])
            if len(new) > len(old):
                self._splicer.add(node, new[len(old) :])
        else:
            self._splicer.replace(parent, index, new)

    def _alias(self, parent: Node, index: int, inherited: Any, new: Any) -> None:
        if same_data(inherited, new):
            return
        if isinstance(inherited, dict) and isinstance(new, dict) and inherited and inherited.keys() <= new.keys():
            self._splicer.replace(parent, index, _differing(new, inherited), merging=True)
        else:
            self._splicer.replace(parent, index, new)

    def _merged_values(self, node: Node, old: dict[str, Any]) -> dict[str, Any]:
        """What the mapping gets through `<<`, after the edits made so far."""
        values: dict[str, Any] = {}
        for merged in reversed(node.merged):
            unchanged = {key: value for key, value in old.items() if merged.nodes_to(key)}
            values |= self._changed_anchors.get(merged.alias_target or merged, unchanged)
        return values


def _differing(new: dict[str, Any], inherited: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in new.items() if key not in inherited or not same_data(value, inherited[key])}
