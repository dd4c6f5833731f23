"""Nomad's ACL rules (acl/acl.go) as pure functions: whether a token's policies grant a capability, and what would."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

BlockKind = Literal["namespace", "host_volume", "plugin"]


@dataclass(frozen=True)
class Block:
    """One block of one policy. A `plugin` block has no name, and its level stands as its capability."""

    policy: str
    kind: BlockKind
    name: str
    capabilities: frozenset[str]

    @property
    def denies(self) -> bool:
        # Plugin blocks merge to the highest level, and only `read` itself lets a job read plugins.
        if self.kind == "plugin" and "write" in self.capabilities:
            return True
        return "deny" in self.capabilities


@dataclass(frozen=True)
class Requirement:
    """A capability that a job needs on a namespace, a host volume or plugins."""

    kind: BlockKind
    name: str
    # Any one of these is enough.
    any_of: tuple[str, ...]
    reason: str

    @property
    def capability(self) -> str:
        """The one to ask for."""
        return self.any_of[0]

    def is_met_by(self, capabilities: set[str] | frozenset[str]) -> bool:
        return not capabilities.isdisjoint(self.any_of)


@dataclass(frozen=True)
class Remedy:
    # The denying blocks that no added policy can override.
    remove: list[Block]
    # In HCL, the policy to add once those are gone. It may be empty.
    policy: str


def block_header(kind: BlockKind, name: str) -> str:
    return kind if kind == "plugin" else f"{kind} {json.dumps(name)}"


def granting_blocks(requirement: Requirement, blocks: Sequence[Block]) -> list[Block]:
    applicable = _applicable_blocks(requirement, blocks)
    if any(block.denies for block in applicable):
        return []
    return [block for block in applicable if requirement.is_met_by(block.capabilities)]


def why_missing(requirement: Requirement, blocks: Sequence[Block]) -> str:
    applicable = _applicable_blocks(requirement, blocks)
    if not applicable:
        return f"no policy has a {requirement.kind} block that applies"
    denying = [block for block in applicable if block.denies]
    if denying and "deny" in denying[0].capabilities:
        return f"{_describe(denying)} denies it"
    if denying:
        return f"{_describe(denying)} says write, which overrides it"
    matching = [block for block in blocks if block.kind == requirement.kind and _matches(block.name, requirement.name)]
    hidden = [block for block in matching if requirement.is_met_by(block.capabilities)]
    if hidden:
        return f"{_describe(applicable)} does not grant it, and hides {_describe(hidden)}"
    return f"{_describe(applicable)} does not grant it"


def find_remedy(requirements: Sequence[Requirement], blocks: Sequence[Block]) -> Remedy:
    remove: list[Block] = []
    # Removing one denying block can make another one apply.
    while denying := _denials_to_remove(requirements, blocks):
        remove += denying
        blocks = [block for block in blocks if block not in denying]
    return Remedy(remove, _policy_to_add(requirements, blocks))


def _denials_to_remove(requirements: Sequence[Requirement], blocks: Sequence[Block]) -> list[Block]:
    """A denial can be overridden only by a block with a closer name, so these are the ones that have none."""
    denying = []
    for requirement in requirements:
        name = _name_to_grant(requirement, blocks)
        denying += [block for block in _applicable_blocks(requirement, blocks) if block.denies and block.name == name]
    return list(dict.fromkeys(denying))


def _policy_to_add(requirements: Sequence[Requirement], blocks: Sequence[Block]) -> str:
    grants: dict[tuple[BlockKind, str], set[str]] = {}
    # Read-write first, since it also serves a read-only mount of the same volume.
    for requirement in sorted(requirements, key=lambda each: each.capability == "mount-readonly"):
        if granting_blocks(requirement, blocks):
            continue
        name = _name_to_grant(requirement, blocks)
        capabilities = grants.setdefault((requirement.kind, name), set())
        if not requirement.is_met_by(capabilities):
            capabilities.add(requirement.capability)
        applicable = _applicable_blocks(requirement, blocks)
        if not any(block.denies for block in applicable):
            # The new block hides the glob that applied until now, so it repeats what the glob gave.
            for block in applicable:
                if block.name != name:
                    capabilities.update(block.capabilities)
    return "".join(_as_hcl(kind, name, capabilities) for (kind, name), capabilities in grants.items())


def _as_hcl(kind: BlockKind, name: str, capabilities: set[str]) -> str:
    body = 'policy = "read"' if kind == "plugin" else f"capabilities = {json.dumps(sorted(capabilities))}"
    return f"{block_header(kind, name)} {{\n  {body}\n}}\n"


def _name_to_grant(requirement: Requirement, blocks: Sequence[Block]) -> str:
    # A volume may be called `my_data`, but a policy's names cannot contain `_`, so only a glob matches it.
    own_pattern = re.sub("[^a-zA-Z0-9-]+", "*", requirement.name)
    patterns = {block.name for block in blocks if block.kind == requirement.kind}
    return _closest_pattern(requirement.name, patterns | {own_pattern}) or own_pattern


def _applicable_blocks(requirement: Requirement, blocks: Sequence[Block]) -> list[Block]:
    """Nomad uses only the blocks with the closest name, from all of the token's policies."""
    of_kind = [block for block in blocks if block.kind == requirement.kind]
    name = _closest_pattern(requirement.name, {block.name for block in of_kind})
    return [block for block in of_kind if block.name == name]


def _closest_pattern(name: str, patterns: set[str]) -> str | None:
    if name in patterns and "*" not in name:
        return name
    # Nomad sorts with `<=`, which reverses equals: of two globs that are as close, the later in byte order wins.
    matching = (pattern for pattern in patterns if _matches(pattern, name))
    return max(matching, key=lambda pattern: (len(pattern.replace("*", "")), pattern), default=None)


def _matches(pattern: str, name: str) -> bool:
    """In Nomad's globs only `*` is special."""
    if "*" not in pattern:
        return pattern == name
    first, *middle, last = pattern.split("*")
    if not name.startswith(first):
        return False
    rest = name.removeprefix(first)
    for part in filter(None, middle):
        _, found, rest = rest.partition(part)
        if not found:
            return False
    return rest.endswith(last)


def _describe(blocks: Sequence[Block]) -> str:
    return " with ".join(f"{block_header(block.kind, block.name)} in policy {block.policy}" for block in blocks)
