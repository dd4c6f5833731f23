"""Stanzas share a login, and never a token."""

import pytest

from kubectl_secure.api.expiry import jwt_claims
from kubectl_secure.errors import Refused
from tests.harness.connection.servers import serving
from tests.harness.credentials.oidc_stand_in import AUDIENCE, LikeDex

DEV, PROD = (f"--oidc-extra-scope={AUDIENCE}{name}" for name in ("dev", "prod"))


@pytest.fixture
def stand_in(tmp_path):
    with serving(LikeDex(tmp_path)) as provider:
        yield provider


def audiences(client, *stanzas, **caller) -> list[str]:
    return [" ".join(jwt_claims(client.obtain(flag, **caller).token)["aud"][:-1]) for flag in stanzas]


def people(client, *stanzas, **caller) -> list[str]:
    return [jwt_claims(client.obtain(flag, **caller).token)["sub"] for flag in stanzas]


def test_each_token_is_for_its_own_cluster_after_a_login_and_after_a_refresh(client, stand_in):
    assert audiences(client, DEV, PROD, DEV, PROD) == ["dev", "prod", "dev", "prod"]
    assert len(stand_in.logins()) == 2
    assert audiences(client, DEV, explicit_login=True) + audiences(client, PROD) == ["dev", "prod"]
    stand_in.sessions.clear()
    assert audiences(client, DEV, PROD) == ["dev", "prod"]
    assert len(stand_in.logins()) == 4


def test_removing_one_clusters_client_breaks_neither_refresh_nor_login_for_the_other(client, stand_in):
    audiences(client, DEV, PROD)
    stand_in.clients.remove("prod")
    assert audiences(client, DEV) + audiences(client, DEV, explicit_login=True) == ["dev", "dev"]


def test_after_a_login_for_all_fails_the_next_asks_for_its_own_scopes(client, stand_in):
    audiences(client, DEV, PROD)
    stand_in.person = ""
    with pytest.raises(Refused):
        client.obtain(DEV, explicit_login=True)
    assert audiences(client, PROD) == ["prod"]
    stand_in.person = "ada"
    client.obtain(DEV, explicit_login=True)
    assert stand_in.logins()[-1] == f"openid {AUDIENCE}dev"


def test_with_no_refresh_token_each_login_asks_for_its_own_scopes(client, stand_in):
    stand_in.tokens = {"refresh_token": None}
    assert audiences(client, DEV, PROD) == ["dev", "prod"]
    assert len(stand_in.logins()) == 2


def test_a_provider_that_ignores_a_refreshs_scopes_gets_a_login_for_each(client, stand_in):
    stand_in.narrows = stand_in.one_login = False
    assert audiences(client, DEV, PROD, DEV) == ["dev", "prod", "dev"]
    logins = len(stand_in.logins())
    assert audiences(client, PROD, DEV) == ["prod", "dev"]
    assert len(stand_in.logins()) == logins
    assert client.source().revoke(client.state) and stand_in.sessions == {}


def test_a_login_for_a_new_stanza_does_not_change_who_the_others_are(client, stand_in):
    client.obtain(DEV)
    stand_in.person = "bob"
    assert people(client, PROD, DEV, PROD) == ["bob", "ada", "bob"]
    assert people(client, PROD, explicit_login=True) + people(client, DEV) == ["bob", "ada"]
    assert audiences(client, DEV, PROD) == ["dev", "prod"]


def test_a_login_revokes_the_one_that_it_replaces_but_only_once_it_has_succeeded(client, stand_in):
    client.obtain()
    stand_in.person = ""
    with pytest.raises(Refused):
        client.obtain(explicit_login=True)
    assert [person for person, _ in stand_in.sessions.values()] == ["ada"]
    stand_in.person = "bob"
    client.obtain(explicit_login=True)
    assert [person for person, _ in stand_in.sessions.values()] == ["bob"]


def test_a_revocation_that_fails_is_tried_again_at_logout(client, stand_in, capfd):
    client.obtain()
    stand_in.person, stand_in.script["/revoke"] = "bob", [(503, {})]
    client.obtain(explicit_login=True)
    assert (len(stand_in.sessions), "not revoked yet" in capfd.readouterr().err) == (2, True)
    assert client.source().revoke(client.state) and stand_in.sessions == {}


def test_a_revocation_that_ends_the_new_login_too_is_noticed(client, stand_in):
    stand_in.one_login, stand_in.revokes_all = False, True
    client.obtain()
    client.obtain(explicit_login=True)
    assert list(stand_in.sessions) == [client.state["refresh_token"]]
