"""Decide what `auth setup` will write. Nothing is written here."""

import difflib
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from kubectl_secure.credentials.setup.conversion import Conversion, convert
from kubectl_secure.credentials.setup.masking import masked, secrets
from kubectl_secure.credentials.setup.old_login import may_be_someone_elses
from kubectl_secure.credentials.setup.program_path import stable_command
from kubectl_secure.credentials.setup.source_arguments import (
    flag_value,
    uses_context,
    with_absolute_paths,
    with_flag_value,
    wraps_plugin,
)
from kubectl_secure.credentials.sources.base import Source
from kubectl_secure.credentials.stanza import CONFLICTING_FIELDS, Stanza
from kubectl_secure.credentials.users import SelectedUser, call_of, contexts_of
from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig import load
from kubectl_secure.kubeconfig.load import Entry, Kubeconfig
from kubectl_secure.yamltext.writer import block

_OWN_FLAGS_FIRST = "setup's own flags go before the source"


@dataclass(frozen=True)
class KubeconfigEntry:
    kind: Literal["user", "context"]
    name: str
    fields: dict[str, Any] = field(repr=False)


@dataclass
class SetupPlan:
    selected: SelectedUser = field(repr=False)
    # The source and its flags, as typed. Empty when the user's entry is converted.
    words: list[str] = field(repr=False)
    file: Path
    stanza: Stanza
    conversion: Conversion
    # The user's entry, as it is and as it will be.
    before: dict[str, Any] = field(repr=False)
    after: dict[str, Any] = field(default_factory=dict, repr=False)
    additions: list[KubeconfigEntry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Whether setup has put --account at the end of the stanza, to keep its login apart from another user's.
    account_added: bool = False

    @property
    def changes_nothing(self) -> bool:
        return self.before == self.after and not self.additions

    def diff(self) -> str:
        """Of the entries and not of the file, whose neighbouring lines and comments may hold other secrets."""
        user = self.selected.user
        old = _masked_yaml([KubeconfigEntry("user", user.name, self.before)]) if user.file else []
        new = _masked_yaml([KubeconfigEntry("user", user.name, self.after), *self.additions])
        lines = list(difflib.unified_diff(old, new, str(self.file), f"{self.file} (dry run)", lineterm="", n=len(new)))
        if not lines:
            return f"{self.file}: only a masked value would change (dry run)\n"
        return "".join(f"{line}\n" for line in lines)


def _masked_yaml(entries: list[KubeconfigEntry]) -> list[str]:
    lists: dict[str, list[object]] = {}
    for entry in entries:
        lists.setdefault(f"{entry.kind}s", []).append({"name": entry.name, entry.kind: masked(entry.fields)})
    return block(lists)


def make_plan(selected: SelectedUser, words: list[str], final_stanza: Stanza | None = None) -> SetupPlan:
    """`final_stanza` is the one to write, once the old entry's login has shown whose it is and what scopes it has."""
    user = selected.user
    if wraps_plugin(words) and words[-1] == "--dry-run":
        raise UsageError("that --dry-run would be the wrapped plugin's", _OWN_FLAGS_FIRST)
    conversion = Conversion(words) if words else _convert_entry(user)
    arguments = conversion.arguments
    # A relative path in a stanza of ours is its author's choice, and need not be relative to this directory.
    if words or not Stanza.of(user):
        arguments = with_absolute_paths(arguments)
    file = user.file or selected.context.file
    assert file
    stanza = final_stanza or Stanza.for_user(user, arguments)
    plan = SetupPlan(selected, words, file, stanza, conversion, _normalised(user), notes=list(conversion.notes))

    if uses_context(stanza.arguments):
        plan.stanza = replace(stanza, arguments=_with_context(plan))
    source = _checked_source(plan)
    account = f"--account={user.name}"
    if not final_stanza and may_be_someone_elses(plan.stanza, conversion, user.name, selected.config):
        plan.account_added = True
        plan.stanza = replace(plan.stanza, arguments=[*plan.stanza.arguments, account])
    if account in plan.stanza.arguments and not words and not Stanza.of(user):
        plan.notes.append(
            "another user has that issuer and client and may be someone else, so --account keeps them apart"
        )
    with plan.stanza.in_environment():
        if not source.cacheable():
            plan.notes.append(
                f"nothing says what picks the account of {source.label}, so it will run on every call; "
                "to cache it, give the source --watch FILE or --ttl"
            )

    plan.after = {key: value for key, value in plan.before.items() if key not in CONFLICTING_FIELDS}
    plan.after["exec"] = plan.stanza.fields(stable_command(user.child("exec").text("command")))
    if _would_lose_something(plan):
        kept = _keep_old_user(plan)
        plan.notes.append(f"user {kept!r} holds what exists nowhere else")
    _note_side_effects(plan)
    return plan


def _convert_entry(user: Entry) -> Conversion:
    if not user.file:
        raise UsageError(f"user {user.name!r} is not defined, so there is nothing to convert", "give a SOURCE")
    ours = Stanza.of(user)
    return Conversion(ours.arguments, complete=True) if ours else convert(user)


def _normalised(user: Entry) -> dict[str, Any]:
    """The entry without the nulls that kubectl adds, and with provideClusterInfo as a boolean and not as text."""
    stanza = user.child("exec")
    if not stanza.fields:
        return dict(user.fields)
    fields = {key: value for key, value in stanza.fields.items() if value is not None and key != "provideClusterInfo"}
    if stanza.boolean("provideClusterInfo"):
        fields["provideClusterInfo"] = True
    return user.fields | {"exec": fields}


def _checked_source(plan: SetupPlan) -> Source[Any]:
    user = plan.selected.user
    try:
        return call_of(plan.stanza).source
    except UsageError as error:
        if "--dry-run" in plan.words:
            error.hints.append(_OWN_FLAGS_FIRST)
        elif not plan.words and user.child("exec").fields and not Stanza.of(user):
            error.hints.append("to keep the present plugin, wrap it: kubectl secure auth setup cache -- COMMAND...")
        raise


def _note_side_effects(plan: SetupPlan) -> None:
    name = plan.selected.user.name
    removed = [key for key in CONFLICTING_FIELDS if key in plan.before]
    if removed:
        plan.notes.insert(0, f"kubectl would not run the plugin beside {', '.join(removed)}, which setup removes")
    contexts = contexts_of(plan.selected.config, name)
    if len(contexts) > 1:
        plan.notes.append(f"user {name!r} is shared, so this changes contexts {', '.join(contexts)}")
    elif not contexts:
        plan.notes.append(f"no context has this user; give it one: kubectl config set-context NAME --user {name}")


def _would_lose_something(plan: SetupPlan) -> bool:
    """Any value may matter, whatever its name. The old entry is dropped only if all of it is kept somewhere."""
    user = plan.selected.user
    other_users = [other for other in plan.selected.config.users.values() if other.name != user.name]
    if any(other.fields == user.fields for other in other_users):
        return False
    removed = {key for key in CONFLICTING_FIELDS if plan.before.get(key)}
    has_both = plan.before.get("auth-provider") and plan.before.get("exec")
    if plan.conversion.complete and not has_both:
        return bool(removed - {"auth-provider"})
    if removed:
        return True
    if Stanza.of(user):
        return bool(secrets(plan.before) - secrets(plan.after))
    old_plugin = user.child("exec")
    old_command = [old_plugin.text("command"), *old_plugin.texts("args")]
    is_wrapped = plan.stanza.arguments[-len(old_command) :] == old_command
    return bool(old_plugin.fields) and not is_wrapped


def _with_context(plan: SetupPlan) -> list[str]:
    """The stanza's arguments, with the --context and --kubeconfig through which the source asks."""
    arguments = plan.stanza.arguments
    config = plan.selected.config
    user = plan.selected.user
    if not flag_value(arguments, "--context"):
        context_name = _present_flag(user, "--context") or plan.selected.context.name
        arguments = with_flag_value(arguments, "--context", context_name)
    context_name = flag_value(arguments, "--context")
    # kubectl does not tell a plugin which file it was given, and KUBECONFIG may name another by then.
    file = _only_file(config, context_name, plan.file)
    if file and not flag_value(arguments, "--kubeconfig"):
        arguments = with_flag_value(arguments, "--kubeconfig", os.path.abspath(file))

    source_config = load.load(flag_value(arguments, "--kubeconfig"))
    context = source_config.contexts.get(context_name)
    if not context:
        raise UsageError(
            f"{source_config.origin}: context {context_name!r} is not defined", "list them: kubectl config get-contexts"
        )
    if (flag_value(arguments, "--user") or context.text("user")) != user.name:
        _refuse_loop(source_config, arguments, user)
        return arguments
    asking_user = source_config.users.get(user.name)
    if asking_user and not (asking_user.file and asking_user.file.samefile(plan.file)):
        return arguments  # It is a user of the same name in another file.
    return _through_old_entry(plan, arguments, source_config, context)


def _through_old_entry(plan: SetupPlan, arguments: list[str], source_config: Kubeconfig, context: Entry) -> list[str]:
    """A source cannot ask as the very user that waits for it, so it asks with a copy of that user's old entry."""
    config = plan.selected.config
    user = plan.selected.user
    if not plan.before:
        raise UsageError(
            f"user {user.name!r} has no credential with which to ask for another",
            f"after {arguments[0]}, give --context and a context whose user has",
        )
    present_context = config.contexts.get(_present_flag(user, "--context"))
    if present_context:
        # An earlier setup made the copy already.
        old_user = _present_flag(user, "--user") or present_context.text("user")
    else:
        old_user = _keep_old_user(plan)
    if flag_value(arguments, "--user"):
        return with_flag_value(arguments, "--user", old_user)

    fields = {key: context.text(key) for key in ("cluster", "namespace") if context.text(key)}
    fields["user"] = old_user
    for name, entry in source_config.contexts.items():
        if entry.fields == fields:
            return with_flag_value(arguments, "--context", name)
    name = _free_name(context.name, config.contexts | source_config.contexts)
    plan.additions.append(KubeconfigEntry("context", name, fields))
    plan.notes.append(f"{arguments[0]} calls through the new context {name!r}, as user {old_user!r}")
    return with_flag_value(arguments, "--context", name)


def _present_flag(user: Entry, name: str) -> str:
    """Its value in the user's stanza, if that is already one of ours."""
    stanza = Stanza.of(user)
    return flag_value(stanza.arguments, name) if stanza else ""


def _refuse_loop(config: Kubeconfig, arguments: list[str], user: Entry) -> None:
    """The trial call cannot find this loop, since the other stanzas name the file itself and not its trial copy."""
    for _ in config.users:
        context = config.contexts.get(flag_value(arguments, "--context"))
        context_user = context.text("user") if context else ""
        asking_user = config.users.get(flag_value(arguments, "--user") or context_user)
        if not asking_user:
            return
        if asking_user.name == user.name and asking_user.file and user.file and asking_user.file.samefile(user.file):
            raise UsageError(
                f"user {user.name!r} would need a credential that comes from itself", "give another --context"
            )
        stanza = Stanza.of(asking_user)
        if not stanza or not uses_context(stanza.arguments):
            return
        arguments = stanza.arguments


def _only_file(config: Kubeconfig, context_name: str, edited: Path) -> Path | None:
    """The file that defines a context, its cluster and its user, unless they are spread over several."""
    context = config.contexts.get(context_name)
    if not context:
        return None
    entries = (context, config.clusters.get(context.text("cluster")), config.users.get(context.text("user")))
    files = {entry.file if entry else edited for entry in entries}
    return files.pop() if len(files) == 1 else None


def _keep_old_user(plan: SetupPlan) -> str:
    """Add the old entry under another name, if the plan does not yet, and return that name."""
    for entry in plan.additions:
        if entry.kind == "user":
            return entry.name
    name = _free_name(plan.selected.user.name, plan.selected.config.users)
    fields = {key: value for key, value in plan.before.items() if key != "extensions"}
    plan.additions.append(KubeconfigEntry("user", name, fields))
    plan.notes.append(f"the old entry is kept as user {name!r}")
    return name


def _free_name(base: str, taken: dict[str, Entry]) -> str:
    name = f"{base}-original"
    number = 1
    while name in taken:
        number += 1
        name = f"{base}-original-{number}"
    return name
