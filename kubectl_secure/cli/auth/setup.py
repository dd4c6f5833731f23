"""`kubectl secure auth setup`"""

import difflib
from dataclasses import replace
from typing import Any

import click

from kubectl_secure.cli.argv import TRAILING, Command
from kubectl_secure.cli.auth import UNINTERRUPTED
from kubectl_secure.cli.auth.old_session import ImportedLogin, shared_if_same_person, with_scopes
from kubectl_secure.cli.auth.plan import Plan, make_plan
from kubectl_secure.cli.auth.proof import prove, require_plugin_runs
from kubectl_secure.cli.auth.selection import Selection, select
from kubectl_secure.cli.auth.trial import allow_login, drafted_target, try_out
from kubectl_secure.cli.auth.users import note_sharing
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.sources.command import SOURCES
from kubectl_secure.credentials.source import Shield
from kubectl_secure.credentials.stanza import SHADOWS
from kubectl_secure.credentials.stanza_secrets import masked
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.kubeconfig import load
from kubectl_secure.kubeconfig.edit import KubeconfigEdit
from kubectl_secure.kubeconfig.resolve import resolve
from kubectl_secure.terminal.console import console, printable
from kubectl_secure.terminal.stdio import print_text
from kubectl_secure.yamltext.spelling import block

_SOURCES = "\n".join(f"  {name:<17}{summary}" for name, summary in SOURCES.items())
_HELP = f"""\
Make the context's user get its credential from this plugin. The new entry is proved with a real call first.

With no SOURCE, the user's kubelogin, auth-provider or other exec plugin is converted. All from SOURCE on is the
source's, and `auth setup SOURCE --help` gives its flags.

\b
Sources:
{_SOURCES}

\b
Examples:
  kubectl secure auth setup --dry-run
  kubectl secure auth setup oidc --oidc-issuer-url https://id.example.com \\
    --oidc-client-id kubernetes
  kubectl secure auth setup --context ci service-account --context admin \\
    -n ci --name deployer
"""


@click.command(cls=Command, help=_HELP, options_metavar="[--context NAME | --user NAME] [--dry-run] [SOURCE FLAGS...]")
@click.option(
    "--dry-run",
    type=click.Choice(["none", "client"]),
    default="none",
    metavar="",
    help="Show the change and write nothing. Values that may be secret are masked.",
)
@click.pass_context
def command(click_context: click.Context, /, **params: Any) -> None:
    selection = select(global_flags(params))
    words = click_context.meta[TRAILING] or []
    plan = make_plan(selection, words)
    name, dry_run = selection.user.name, params["dry_run"] != "none"
    if plan.changes_nothing and dry_run:
        print_text(f"user {name!r} unchanged (dry run)\n")
        return
    if plan.changes_nothing:
        require_plugin_runs(target := resolve(selection.flags))
        print_text(f"user {name!r} unchanged: {prove(target)}\n")
        return
    draft = _drafted(plan, selection)
    if dry_run:
        print_text(printable(_difference(plan, selection)))
    else:
        draft.require_writable()
        drafted_target(plan, selection, draft)  # No login or refresh is spent on a stanza that kubectl would skip.
        plan, verdict = _carry_out(plan, selection, words, click_context.meta[UNINTERRUPTED])
        note_sharing(name, selection.flags)
        print_text(f"user {name!r} set up in {printable(str(plan.file))}: {verdict}\n")
    for note in plan.notes:
        console.note(note)


def _carry_out(plan: Plan, selection: Selection, words: list[str], uninterrupted: Shield) -> tuple[Plan, str]:
    """The plan as it was written, and who the server takes us for."""
    imported = ImportedLogin(selection.user, plan.stanza, plan.conversion) if plan.conversion.refresh_token else None
    stanza, saved = plan.stanza, False
    try:
        with stanza.entered():
            if imported:
                scopes = imported.take_over(uninterrupted)
                shared = replace(stanza, arguments=stanza.arguments[:-1])
                if plan.account_added and not imported.is_alive and imported.is_same_person_as(shared):
                    stanza = shared
                stanza = with_scopes(stanza, scopes)
            elif plan.account_added and plan.conversion.from_kubelogin:
                allow_login(plan, {})
                stanza = shared_if_same_person(stanza, uninterrupted)
        if imported and imported.was_rotated:
            selection = select(selection.flags)
        if imported or stanza != plan.stanza:
            plan = make_plan(selection, words, stanza)
        draft = _drafted(plan, selection)
        verdict = try_out(plan, selection, draft)
        with uninterrupted():
            draft.save()
            saved = True
            if imported:
                imported.keep()
    except BaseException as error:
        if saved:
            raise
        outcome = f"{plan.file} is unchanged"
        if imported:
            try:
                imported.hand_back()
                if imported.was_rotated:
                    outcome = f"{plan.file} works as before; only its refresh token has been renewed"
            except Failure:
                outcome = f"the refresh token in {plan.file} may be spent; its successor is stored, so run setup again"
        if isinstance(error, Failure):
            error.hints.append(outcome)
        raise
    return plan, verdict


def _drafted(plan: Plan, selection: Selection) -> KubeconfigEdit:
    draft, user = KubeconfigEdit(plan.file), selection.user
    # The draft notices any later change, and this one that came since the plan was made.
    if load.load(selection.flags.kubeconfig) != selection.config:
        raise Unavailable(f"{selection.config.origin} was changed meanwhile, so it is left as it is", "run this again")
    if user.file:
        draft.set_user(user.name, "exec", plan.after["exec"], SHADOWS, plan.after)
    else:
        draft.add("user", user.name, plan.after)
    for kind, name, fields in plan.additions:
        draft.add(kind, name, fields)
    return draft


def _difference(plan: Plan, selection: Selection) -> str:
    """Of the entries and not of the file, whose neighbouring lines and comments hold other people's secrets."""

    def lines(entries: list[tuple[str, str, dict[str, Any]]]) -> list[str]:
        lists: dict[str, list[object]] = {}
        for kind, name, fields in entries:
            lists.setdefault(f"{kind}s", []).append({"name": name, kind: masked(fields)})
        return block(lists) if lists else []

    user, file = selection.user, str(plan.file)
    old = lines([("user", user.name, plan.before)] if user.file else [])
    new = lines([("user", user.name, plan.after), *plan.additions])
    changes = list(difflib.unified_diff(old, new, file, f"{file} (dry run)", lineterm="", n=len(new)))
    return "".join(f"{line}\n" for line in changes or [f"{file}: only a masked value would change (dry run)"])
