"""Carry out a plan: use the new stanza as kubectl will, and write the kubeconfig only if the server accepts it."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from kubectl_secure.credentials.login import confirm_identity, require_plugin_runs
from kubectl_secure.credentials.setup.old_login import (
    ImportedLogin,
    shared_if_same_person,
    with_scopes,
    without_account,
)
from kubectl_secure.credentials.setup.plan import SetupPlan, make_plan
from kubectl_secure.credentials.setup.source_arguments import flag_value, uses_context, with_flag_value
from kubectl_secure.credentials.sources.base import PostponeSignals
from kubectl_secure.credentials.stanza import CONFLICTING_FIELDS, Stanza, changed_environment
from kubectl_secure.credentials.store import live_tokens
from kubectl_secure.credentials.store.attempts import Attempts
from kubectl_secure.credentials.store.files import identity_lock
from kubectl_secure.credentials.store.stores import find_records
from kubectl_secure.credentials.users import cluster_info, note_shared_login, record_name_of, select_user
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.kubeconfig import load
from kubectl_secure.kubeconfig.edit import KubeconfigEdit
from kubectl_secure.kubeconfig.exec_plugin import WAIT_SECONDS
from kubectl_secure.kubeconfig.resolve import Target, resolve


@dataclass(frozen=True)
class SetupResult:
    # The plan as it was written.
    plan: SetupPlan
    # A sentence that says who the server takes us for.
    confirmation: str


@dataclass(frozen=True)
class _TrialCopy:
    path: str
    # A value for KUBECONFIG that has the copy in the file's place.
    search_path: str


def confirm_unchanged(plan: SetupPlan) -> str:
    """For a plan that changes nothing. Returns a sentence that says who the server takes us for."""
    target = resolve(plan.selected.flags)
    require_plugin_runs(target)
    return confirm_identity(target)


def preview(plan: SetupPlan) -> str:
    """The plan's diff. The edit is made in memory, so that a dry run fails where the real one would."""
    _edit_for(plan)
    return plan.diff()


def apply_plan(plan: SetupPlan, uninterrupted: PostponeSignals) -> SetupResult:
    # No login or refresh token is spent on a file that cannot be written, or a stanza that kubectl would skip.
    edit = _edit_for(plan)
    edit.require_writable()
    _edited_target(plan, edit)

    imported = None
    if plan.conversion.refresh_token:
        imported = ImportedLogin(plan.selected.user, plan.stanza, plan.conversion)
    saved = False
    try:
        plan = _with_old_login(plan, imported, uninterrupted)
        edit = _edit_for(plan)
        confirmation = _try_stanza(plan, edit)
        with uninterrupted():
            edit.save()
            saved = True
            if imported:
                imported.keep()
    except BaseException as error:
        if not saved:
            outcome = _roll_back(plan, imported)
            if isinstance(error, Failure):
                error.hints.append(outcome)
        raise
    note_shared_login(plan.selected.user.name, plan.selected.flags)
    return SetupResult(plan, confirmation)


def _with_old_login(plan: SetupPlan, imported: ImportedLogin | None, uninterrupted: PostponeSignals) -> SetupPlan:
    """The plan, once the old entry's login has shown whose it is and what scopes it has."""
    stanza: Stanza = plan.stanza
    with stanza.in_environment():
        if imported:
            scopes = imported.take_over(uninterrupted)
            if plan.account_added and not imported.is_alive and imported.is_same_person_as(without_account(stanza)):
                stanza = without_account(stanza)
            stanza = with_scopes(stanza, scopes)
        elif plan.account_added and plan.conversion.from_kubelogin:
            _allow_login(record_name_of(stanza, {}))
            stanza = shared_if_same_person(stanza, uninterrupted)
    if not imported and stanza == plan.stanza:
        return plan
    selected = plan.selected
    if imported and imported.was_rotated:
        selected = select_user(selected.flags)  # The file now holds the new refresh token.
    return make_plan(selected, plan.words, stanza)


def _roll_back(plan: SetupPlan, imported: ImportedLogin | None) -> str:
    """Returns a sentence that says in what state the kubeconfig is."""
    if imported:
        try:
            imported.hand_back()
        except Failure:
            return f"the refresh token in {plan.file} may be spent; its successor is stored, so run setup again"
        if imported.was_rotated:
            return f"{plan.file} works as before; only its refresh token has been renewed"
    return f"{plan.file} is unchanged"


def _edit_for(plan: SetupPlan) -> KubeconfigEdit:
    selected = plan.selected
    edit = KubeconfigEdit(plan.file)
    # The edit notices any later change to the file. This finds one that came since the plan was made.
    if load.load(selected.flags.kubeconfig) != selected.config:
        raise Unavailable(f"{selected.config.origin} was changed meanwhile, so it is left as it is", "run this again")
    if selected.user.file:
        edit.set_user(selected.user.name, "exec", plan.after["exec"], CONFLICTING_FIELDS, plan.after)
    else:
        edit.add("user", selected.user.name, plan.after)
    for entry in plan.additions:
        edit.add(entry.kind, entry.name, entry.fields)
    return edit


def _try_stanza(plan: SetupPlan, edit: KubeconfigEdit) -> str:
    """Returns a sentence that says who the server takes us for."""
    target, cluster = _edited_target(plan, edit)
    if uses_context(plan.stanza.arguments):
        with _trial_copy(plan, edit) as copy:
            return confirm_identity(_reading_copy(target, plan, copy))
    name = record_name_of(plan.stanza, cluster)
    _allow_login(name)
    try:
        return confirm_identity(target)
    except Refused:
        _forget_tokens(name)
        raise


def _edited_target(plan: SetupPlan, edit: KubeconfigEdit) -> tuple[Target, dict[str, Any]]:
    """What kubectl will make of the edited file, and the cluster info that it will give the stanza."""
    flags = replace(plan.selected.flags, kubeconfig=None)
    with _trial_copy(plan, edit) as copy, changed_environment({"KUBECONFIG": copy.search_path}):
        target = resolve(flags)
        require_plugin_runs(target)
        cluster = cluster_info(plan.stanza, flags)
    # The cluster's entry is the same in both files, and its file is read again after the copy has gone.
    original_entry = plan.selected.config.clusters.get(target.cluster.name, target.cluster)
    return replace(target, cluster=original_entry), cluster


@contextlib.contextmanager
def _trial_copy(plan: SetupPlan, edit: KubeconfigEdit) -> Iterator[_TrialCopy]:
    with edit.trial_copy() as copy:
        files = [copy if file == edit.file else file for file in plan.selected.config.files]
        yield _TrialCopy(str(copy), os.pathsep.join(map(str, files)))


def _reading_copy(target: Target, plan: SetupPlan, copy: _TrialCopy) -> Target:
    """The source reads the kubeconfig too, and must find the new entries there, and any loop that they make."""
    plugin = target.identity.plugin
    assert plugin
    arguments = plan.stanza.arguments
    kubeconfig = flag_value(arguments, "--kubeconfig")
    if kubeconfig and plan.file.samefile(kubeconfig):
        arguments = with_flag_value(arguments, "--kubeconfig", copy.path)
    environment = (("KUBECONFIG", copy.search_path), *plugin.environment)
    plugin = replace(plugin, arguments=("credential", *arguments), environment=environment)
    return replace(target, identity=replace(target.identity, plugin=plugin))


def _allow_login(record: str) -> None:
    """An unanswered login blocks the next, and `auth login` cannot lift that for a stanza that is not written yet."""
    Attempts(record).clear()


def _forget_tokens(name: str) -> None:
    """Otherwise the next try would be served the token that the server refused. The session stays."""
    with identity_lock(name, WAIT_SECONDS):
        live_tokens.withdraw(name)
        for file in find_records(interactive=False, name=name):
            record = file.read()
            if not file.store or not record:
                continue
            if record.state:
                file.store.save(replace(record, issued={}))
            else:
                file.store.remove(name)
