"""Use a new stanza as kubectl will, before the file itself is touched."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kubectl_secure.cli.auth.plan import Plan
from kubectl_secure.cli.auth.proof import prove, require_plugin_runs
from kubectl_secure.cli.auth.selection import Selection, cluster_info, read_call
from kubectl_secure.cli.auth.source_words import calls_through_context, value_of, with_value
from kubectl_secure.credentials import live
from kubectl_secure.credentials.attempts import Attempts
from kubectl_secure.credentials.broker import Broker
from kubectl_secure.credentials.inventory import holdings
from kubectl_secure.credentials.stanza import variables
from kubectl_secure.credentials.store import identity_lock
from kubectl_secure.errors import Refused
from kubectl_secure.kubeconfig.edit import KubeconfigEdit
from kubectl_secure.kubeconfig.exec_plugin import WAIT_SECONDS
from kubectl_secure.kubeconfig.resolve import Target, resolve


def try_out(plan: Plan, selection: Selection, draft: KubeconfigEdit) -> str:
    """Who the server takes us for."""
    target, cluster = drafted_target(plan, selection, draft)
    if calls_through_context(plan.stanza.arguments):
        with _copy_of(draft, selection) as (copy, listed):
            return prove(_seeing_copy(target, plan, copy, listed))
    name = allow_login(plan, cluster)
    try:
        return prove(target)
    except Refused:
        _forget_tokens(name)
        raise


def drafted_target(plan: Plan, selection: Selection, draft: KubeconfigEdit) -> tuple[Target, dict[str, Any]]:
    """What kubectl will make of the edited file, and the cluster info that it will give the stanza."""
    flags = replace(selection.flags, kubeconfig=None)
    with _copy_of(draft, selection) as (_, listed), variables({"KUBECONFIG": listed}):
        target = resolve(flags)
        require_plugin_runs(target)
        cluster = cluster_info(plan.stanza, flags)
    # The cluster's entry is the same in both, and its file is read again after the copy has gone.
    return replace(target, cluster=selection.config.clusters.get(target.cluster.name, target.cluster)), cluster


def allow_login(plan: Plan, cluster: dict[str, Any]) -> str:
    """A person asked for this, and `auth login` cannot lift the block on a stanza that is not written yet."""
    with plan.stanza.entered():
        name = Broker(read_call(plan.stanza.arguments), cluster, interactive=False).name
    Attempts(name).clear()
    return name


@contextlib.contextmanager
def _copy_of(draft: KubeconfigEdit, selection: Selection) -> Iterator[tuple[str, str]]:
    """The copy, and a KUBECONFIG that has it in the file's place."""
    with draft.trial_copy() as copy:
        files = [copy if file == draft.file else file for file in selection.config.files]
        yield str(copy), os.pathsep.join(map(str, files))


def _seeing_copy(target: Target, plan: Plan, copy: str, listed: str) -> Target:
    """The source reads the kubeconfig too, and must find the new entries there, and any loop that they make."""
    plugin, words = target.identity.plugin, plan.stanza.arguments
    assert plugin
    if (named := value_of(words, "--kubeconfig")) and plan.file.samefile(named):
        words = with_value(words, "--kubeconfig", copy)
    environment = (("KUBECONFIG", listed), *plugin.environment)
    plugin = replace(plugin, arguments=("credential", *words), environment=environment)
    return replace(target, identity=replace(target.identity, plugin=plugin))


def _forget_tokens(name: str) -> None:
    """Or the next try would be served the same one, whatever had been put right. The session stays."""
    with identity_lock(name, WAIT_SECONDS):
        live.withdraw(name)
        for holding in holdings(interactive=False, name=name):
            if holding.store and (record := holding.read()):
                if record.state:
                    holding.store.save(replace(record, issued={}))
                else:
                    holding.store.remove(name)
