"""Decide what `auth setup` will write. Nothing is written here."""

import itertools
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kubectl_secure.cli.auth.old_session import may_be_someone_elses
from kubectl_secure.cli.auth.selection import Selection, contexts_of, read_call
from kubectl_secure.cli.auth.source_words import calls_through_context, value_of, with_absolute_paths, with_value
from kubectl_secure.credentials.conversion import Conversion, convert
from kubectl_secure.credentials.stanza import SHADOWS, Stanza
from kubectl_secure.credentials.stanza_command import stable_command
from kubectl_secure.credentials.stanza_secrets import secrets
from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig import load
from kubectl_secure.kubeconfig.load import Entry, Kubeconfig


@dataclass
class Plan:
    file: Path
    stanza: Stanza
    conversion: Conversion
    # The user's entry, as it is and as it will be.
    before: dict[str, Any] = field(repr=False)
    after: dict[str, Any] = field(default_factory=dict, repr=False)
    # The kind, name and fields of each new entry.
    additions: list[tuple[str, str, dict[str, Any]]] = field(default_factory=list, repr=False)
    notes: list[str] = field(default_factory=list)
    # Whether setup has put --account at the end of the stanza, to keep its login apart from another user's.
    account_added: bool = False

    @property
    def changes_nothing(self) -> bool:
        return self.before == self.after and not self.additions


def make_plan(selection: Selection, words: list[str], settled: Stanza | None = None) -> Plan:
    """`settled` is the stanza to write, once the old entry's login has shown whose it is and what scopes it has."""
    user = selection.user
    if words[:1] == ["cache"] and words[-1] == "--dry-run":
        raise UsageError("that --dry-run would be the wrapped plugin's", "setup's own flags go before the source")
    conversion = Conversion(words) if words else _converted(selection)
    # A relative path in a stanza of ours is its author's choice, and need not be relative to this folder.
    arguments = conversion.arguments if Stanza.of(user) and not words else with_absolute_paths(conversion.arguments)
    stanza = settled or Stanza.succeeding(user, arguments)
    file = user.file or selection.context.file
    assert file
    plan = Plan(file, stanza, conversion, _typed(user), notes=list(conversion.notes))
    if calls_through_context(stanza.arguments):
        plan.stanza = replace(stanza, arguments=_routed(plan, selection))
    try:
        source = read_call(plan.stanza.arguments).source
    except UsageError as error:
        if words and "--dry-run" in words:
            error.hints.append("setup's own flags go before the source")
        elif not words and user.child("exec").fields and not Stanza.of(user):
            error.hints.append("to keep the present plugin, wrap it: kubectl secure auth setup cache -- COMMAND...")
        raise
    if not settled and may_be_someone_elses(plan.stanza, conversion, user.name, selection.config):
        plan.account_added = True
        plan.stanza = replace(stanza, arguments=[*stanza.arguments, f"--account={user.name}"])
    if f"--account={user.name}" in plan.stanza.arguments and not (words or Stanza.of(user)):
        plan.notes.append(
            "another user has that issuer and client and may be someone else, so --account keeps them apart"
        )
    with plan.stanza.entered():
        if not source.cacheable():
            plan.notes.append(
                f"nothing says what picks the account of {source.label}, so it will run on every call; "
                "to cache it, give the source --watch FILE or --ttl"
            )
    command = stable_command(user.child("exec").text("command"))
    plan.after = {key: value for key, value in plan.before.items() if key not in SHADOWS}
    plan.after["exec"] = plan.stanza.fields(command)

    if _would_lose_something(plan, selection):
        plan.notes.append(f"user {_keep_old_user(plan, selection)!r} holds what exists nowhere else")
    if removed := [key for key in SHADOWS if key in plan.before]:
        plan.notes.insert(0, f"kubectl would not run the plugin beside {', '.join(removed)}, which setup removes")
    if len(shared := contexts_of(selection.config, user.name)) > 1:
        plan.notes.append(f"user {user.name!r} is shared, so this changes contexts {', '.join(shared)}")
    elif not shared:
        plan.notes.append(f"no context has this user; give it one: kubectl config set-context NAME --user {user.name}")
    return plan


def _would_lose_something(plan: Plan, selection: Selection) -> bool:
    """No value is judged by its name: an entry goes only if all of it lives on."""
    user = selection.user
    if any(other.fields == user.fields for other in selection.config.users.values() if other.name != user.name):
        return False
    removed = {key for key in SHADOWS if plan.before.get(key)}
    if plan.conversion.complete and not (plan.before.get("auth-provider") and plan.before.get("exec")):
        return bool(removed - {"auth-provider"})
    if removed:
        return True
    if Stanza.of(user):
        return bool(secrets(plan.before) - secrets(plan.after))
    old = user.child("exec")
    command = [old.text("command"), *old.texts("args")]
    return bool(old.fields) and plan.stanza.arguments[-len(command) :] != command


def _converted(selection: Selection) -> Conversion:
    if not selection.user.file:
        raise UsageError(
            f"user {selection.user.name!r} is not defined, so there is nothing to convert", "give a SOURCE"
        )
    ours = Stanza.of(selection.user)
    return Conversion(ours.arguments, complete=True) if ours else convert(selection.user)


def _routed(plan: Plan, selection: Selection) -> list[str]:
    """A source cannot ask for a credential as the very user that waits for it, so it asks as that user's old self."""
    words, config, user = plan.stanza.arguments, selection.config, selection.user
    ours = Stanza.of(user)
    earlier = value_of(ours.arguments, "--context") if ours else ""
    if not value_of(words, "--context"):
        words = with_value(words, "--context", earlier or selection.context.name)
    # kubectl does not tell a plugin which file it was given, and KUBECONFIG may name another by then.
    if not value_of(words, "--kubeconfig") and (file := _only_file(config, value_of(words, "--context"), plan.file)):
        words = with_value(words, "--kubeconfig", os.path.abspath(file))

    theirs = load.load(value_of(words, "--kubeconfig"))
    context = theirs.contexts.get(name := value_of(words, "--context"))
    if not context:
        raise UsageError(f"{theirs.origin}: context {name!r} is not defined", "list them: kubectl config get-contexts")
    if (value_of(words, "--user") or context.text("user")) != user.name:
        _refuse_loop(theirs, words, user)
        return words
    asker = theirs.users.get(user.name)
    if asker and not (asker.file and asker.file.samefile(plan.file)):
        return words  # A namesake in another file.
    if not plan.before:
        raise UsageError(
            f"user {user.name!r} has no credential with which to ask for another",
            f"after {words[0]}, give --context and a context whose user has",
        )
    if ours and earlier in config.contexts:
        old_self = value_of(ours.arguments, "--user") or config.contexts[earlier].text("user")
    else:
        old_self = _keep_old_user(plan, selection)
    if value_of(words, "--user"):
        return with_value(words, "--user", old_self)
    fields = {key: context.text(key) for key in ("cluster", "namespace") if context.text(key)} | {"user": old_self}
    route = next((name for name, entry in theirs.contexts.items() if entry.fields == fields), None)
    if not route:
        route = _free_name(context.name, config.contexts | theirs.contexts)
        plan.additions.append(("context", route, fields))
        plan.notes.append(f"{words[0]} calls through the new context {route!r}, as user {old_self!r}")
    return with_value(words, "--context", route)


def _refuse_loop(config: Kubeconfig, words: list[str], user: Entry) -> None:
    """The proof cannot see this one, since the other stanzas name the file itself and not its trial copy."""
    for _ in config.users:
        context = config.contexts.get(value_of(words, "--context"))
        asker = config.users.get(value_of(words, "--user") or (context.text("user") if context else ""))
        if asker and asker.name == user.name and asker.file and user.file and asker.file.samefile(user.file):
            raise UsageError(
                f"user {user.name!r} would need a credential that comes from itself", "give another --context"
            )
        if not asker or not (stanza := Stanza.of(asker)) or not calls_through_context(words := stanza.arguments):
            return


def _only_file(config: Kubeconfig, name: str, edited: Path) -> Path | None:
    """The file that defines a context, its cluster and its user, unless they are spread over several."""
    context = config.contexts.get(name)
    if not context:
        return None
    entries = (context, config.clusters.get(context.text("cluster")), config.users.get(context.text("user")))
    files = {entry.file if entry else edited for entry in entries}
    return files.pop() if len(files) == 1 else None


def _keep_old_user(plan: Plan, selection: Selection) -> str:
    if kept := next((name for kind, name, _ in plan.additions if kind == "user"), None):
        return kept
    kept = _free_name(selection.user.name, selection.config.users)
    plan.additions.append(("user", kept, {key: value for key, value in plan.before.items() if key != "extensions"}))
    plan.notes.append(f"the old entry is kept as user {kept!r}")
    return kept


def _free_name(base: str, taken: dict[str, Entry]) -> str:
    names = (f"{base}-original{f'-{number}' if number > 1 else ''}" for number in itertools.count(1))
    return next(name for name in names if name not in taken)


def _typed(user: Entry) -> dict[str, Any]:
    """Our reader leaves every scalar as text, and kubectl wants this one as a boolean. kubectl adds the nulls."""
    stanza = user.child("exec")
    if not stanza.fields:
        return dict(user.fields)
    fields = {key: value for key, value in stanza.fields.items() if value is not None and key != "provideClusterInfo"}
    return user.fields | {
        "exec": fields | ({"provideClusterInfo": True} if stanza.boolean("provideClusterInfo") else {})
    }
