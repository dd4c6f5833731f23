"""Nomad's ACL rules (acl/acl.go) as pure functions: blocks and needs in, what is missing and its cure out."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Block:
    """One block of one policy. A `plugin` block has no name, and its level stands as its capability."""

    policy: str
    kind: str
    name: str
    capabilities: frozenset[str]


@dataclass(frozen=True)
class Need:
    kind: str
    name: str
    any_of: tuple[str, ...]
    """The first is the one to ask for."""
    reason: str


def heading(kind: str, name: str) -> str:
    return kind if kind == "plugin" else f"{kind} {json.dumps(name)}"


def granting(need: Need, blocks: Sequence[Block]) -> list[Block]:
    deciding = _deciding(need, blocks)
    return [] if _denials(deciding) else [block for block in deciding if block.capabilities & set(need.any_of)]


def why_missing(need: Need, blocks: Sequence[Block]) -> str:
    deciding = _deciding(need, blocks)
    if denials := _denials(deciding):
        return f"{_cite(denials)} {'denies' if 'deny' in denials[0].capabilities else 'says write, which overrides'} it"
    if not deciding:
        return f"no policy has a {need.kind} block that applies"
    hidden = [
        block
        for block in blocks
        if block.kind == need.kind and _matches(block.name, need.name) and block.capabilities & set(need.any_of)
    ]
    return f"{_cite(deciding)} does not grant it" + (f", and hides {_cite(hidden)}" if hidden else "")


def cure(needs: Sequence[Need], blocks: Sequence[Block]) -> tuple[list[Block], str]:
    """The denials that no added policy can outweigh, and the policy to add once they are gone."""
    remove: list[Block] = []
    while denials := [
        block
        for need in needs
        for block in _denials(_deciding(need, blocks))
        if block.name == _name_to_grant(need, blocks)
    ]:
        remove += dict.fromkeys(denials)
        blocks = [block for block in blocks if block not in denials]
    grants: dict[tuple[str, str], set[str]] = {}
    # Read-write first, since it also serves a read-only mount of the same volume.
    for need in sorted(needs, key=lambda need: need.any_of[0] == "mount-readonly"):
        if granting(need, blocks):
            continue
        name, deciding = _name_to_grant(need, blocks), _deciding(need, blocks)
        capabilities = grants.setdefault((need.kind, name), set())
        if not capabilities & set(need.any_of):
            capabilities.add(need.any_of[0])
        if not _denials(deciding):
            # The new block hides the glob that applied until now, so it repeats what the glob gave.
            capabilities.update(*(block.capabilities for block in deciding if block.name != name))
    return remove, "".join(_hcl(kind, name, capabilities) for (kind, name), capabilities in grants.items())


def _hcl(kind: str, name: str, capabilities: set[str]) -> str:
    body = 'policy = "read"' if kind == "plugin" else f"capabilities = {json.dumps(sorted(capabilities))}"
    return f"{heading(kind, name)} {{\n  {body}\n}}\n"


def _name_to_grant(need: Need, blocks: Sequence[Block]) -> str:
    # A volume may be called `my_data`, but a policy cannot spell that: only a glob reaches it.
    spelled = re.sub("[^a-zA-Z0-9-]+", "*", need.name)
    return _closest(need.name, {spelled, *(block.name for block in blocks if block.kind == need.kind)}) or spelled


def _deciding(need: Need, blocks: Sequence[Block]) -> list[Block]:
    name = _closest(need.name, {block.name for block in blocks if block.kind == need.kind})
    return [block for block in blocks if (block.kind, block.name) == (need.kind, name)]


def _closest(name: str, patterns: set[str]) -> str | None:
    if name in patterns and "*" not in name:
        return name
    # Nomad sorts with `<=`, which reverses equals: of two globs that are as close, the later in byte order wins.
    matching = (pattern for pattern in patterns if _matches(pattern, name))
    return max(matching, key=lambda pattern: (len(pattern.replace("*", "")), pattern), default=None)


def _matches(pattern: str, name: str) -> bool:
    if "*" not in pattern:
        return pattern == name
    first, *middle, last = pattern.split("*")
    if not name.startswith(first):
        return False
    rest = name[len(first) :]
    for part in filter(None, middle):
        _, found, rest = rest.partition(part)
        if not found:
            return False
    return rest.endswith(last)


def _denials(blocks: Sequence[Block]) -> list[Block]:
    # Plugin blocks merge to the highest level, and only `read` itself lets a job read plugins.
    return [
        block for block in blocks if block.capabilities & ({"deny", "write"} if block.kind == "plugin" else {"deny"})
    ]


def _cite(blocks: Sequence[Block]) -> str:
    return " with ".join(f"{heading(block.kind, block.name)} in policy {block.policy}" for block in blocks)
