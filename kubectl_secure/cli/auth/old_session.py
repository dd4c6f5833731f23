"""Move the session of an `auth-provider: oidc` into the store, so that converting it costs no login."""

from kubectl_secure.cli.auth.selection import read_call
from kubectl_secure.cluster.exec_plugin import terminal_is_free
from kubectl_secure.cluster.expiry import jwt_claims
from kubectl_secure.console import console
from kubectl_secure.credentials.broker import Broker, identity_lock
from kubectl_secure.credentials.conversion import Conversion
from kubectl_secure.credentials.hit import digest
from kubectl_secure.credentials.inventory import ever_used, holdings
from kubectl_secure.credentials.record import Record
from kubectl_secure.credentials.sources.oidc.source import OidcSource
from kubectl_secure.credentials.stanza import Stanza
from kubectl_secure.credentials.store import choose_store


def is_someone_elses(stanza: Stanza, conversion: Conversion) -> bool:
    """Each auth-provider had a session of its own, and our stanzas share one for each issuer and client."""
    subject = jwt_claims(conversion.id_token).get("sub")
    if not (subject or conversion.refresh_token) or not ever_used():
        return False
    name = Broker(read_call(stanza.arguments), {}, interactive=False).name
    records = (holding.read() for holding in holdings(interactive=terminal_is_free()) if holding.name == name)
    sessions = [
        record.state for record in records if record and (record.state.get("refresh_token") or record.state.get("sub"))
    ]
    # An unknown person counts as another, unless the session grew from this very token in an earlier try.
    origin = digest(conversion.refresh_token)
    return any(state.get("origin") != origin and not (subject and state.get("sub") == subject) for state in sessions)


def carry_over(stanza: Stanza, conversion: Conversion) -> None:
    call = read_call(stanza.arguments)
    if not conversion.refresh_token or not isinstance(call.source, OidcSource):
        return
    name = Broker(call, {}, interactive=False).name
    with identity_lock(name, call.source.patience):
        store = choose_store(call.storage, durable=False, interactive=terminal_is_free())
        assert store  # A conversion never asks for none.
        record = store.load(name) or Record(name, call.source.kind, call.source.label, [call.arguments])
        # One that is there already may be the successor of the kubeconfig's, which is then spent.
        if not record.state.get("refresh_token"):
            record.state |= {
                "refresh_token": conversion.refresh_token,
                "origin": digest(conversion.refresh_token),
                "scopes": list(dict.fromkeys(["openid", *call.source.settings.scopes])),
                "sub": jwt_claims(conversion.id_token).get("sub"),
                "name": "",
                "claims": [],
            }
            store.save(record)
    if store.kind == "memory":
        console.note(f"with no keyring, the session is kept {store.description}; after that, log in again")
