"""Use a new stanza as kubectl will, from a copy of the edited file, before the file itself is touched."""

import os
from dataclasses import replace

from kubectl_secure.cli.auth.old_session import carry_over
from kubectl_secure.cli.auth.plan import Plan
from kubectl_secure.cli.auth.proof import prove, require_plugin_runs
from kubectl_secure.cli.auth.selection import Selection, cluster_info, read_call
from kubectl_secure.cli.auth.source_words import calls_through_context, value_of, with_value
from kubectl_secure.cluster.exec_plugin import WAIT_SECONDS
from kubectl_secure.cluster.kubeconfig_edit import Draft
from kubectl_secure.cluster.target import Target, resolve
from kubectl_secure.credentials import live
from kubectl_secure.credentials.attempts import Attempts
from kubectl_secure.credentials.broker import Broker, identity_lock
from kubectl_secure.credentials.inventory import holdings
from kubectl_secure.credentials.stanza import variables
from kubectl_secure.errors import Refused


def try_out(plan: Plan, selection: Selection, draft: Draft) -> str:
    """Who the server takes us for."""
    flags = selection.flags
    with draft.trial_copy() as copy:
        listed = os.pathsep.join(str(copy if file == plan.file else file) for file in selection.config.files)
        with variables({"KUBECONFIG": listed}):
            target = resolve(trial_flags := replace(flags, kubeconfig=None))
            require_plugin_runs(target)
            cluster = cluster_info(plan.stanza, trial_flags)
        if calls_through_context(plan.stanza.arguments):
            return prove(_seeing_copy(target, plan, str(copy), listed))
        with plan.stanza.entered():
            name = Broker(read_call(plan.stanza.arguments), cluster, interactive=False).name
            # A person asked for this, and `auth login` could not lift the block on a stanza that is not written yet.
            Attempts(name).clear()
            carry_over(plan.stanza, plan.conversion)
        try:
            return prove(target)
        except Refused:
            _forget_tokens(name)
            raise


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
        for holding in holdings(interactive=False):
            if holding.name == name and holding.store and (record := holding.read()):
                if record.state:
                    holding.store.save(replace(record, issued={}))
                else:
                    holding.store.remove(name)
