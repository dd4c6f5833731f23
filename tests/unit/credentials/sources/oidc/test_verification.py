"""Which ID tokens are accepted, and for how long."""

import time

import pytest
from joserfc import jwk

from kubectl_secure.errors import Refused
from tests.harness.credentials.oidc_stand_in import new_key, unsigned


@pytest.mark.parametrize(
    ("claims", "fault"),
    [
        ({"iss": "https://other.invalid"}, "its issuer is https://other.invalid"),
        ({"aud": "other"}, "it is for other, and not for kubernetes"),
        ({"aud": "kubernetes-dev"}, "it is for kubernetes-dev"),
        ({"aud": ["kubernetes", "other"], "azp": "other"}, "issued to the client other"),
        ({"nonce": "another"}, "its nonce"),
        ({"nonce": None}, "its nonce"),
        ({"sub": None}, "no subject"),
        ({"exp": 2000, "iat": 1000}, "it has expired"),
        ({"exp": None}, "no expiry"),
        ({"exp": float("inf")}, "no expiry"),
        ({"nbf": time.time() + 9000}, "not yet come"),
    ],
)
def test_a_wrong_claim_fails_the_login_and_nothing_of_it_is_kept(client, stand_in, claims, fault):
    stand_in.claims = claims
    with pytest.raises(Refused, match=fault):
        client.obtain()
    assert "refresh_token" not in client.state
    assert "Login failed" in client.pages[0].result().text


def test_the_nonce_is_checked_when_only_the_access_token_is_wanted(client, stand_in):
    stand_in.claims = {"nonce": "another"}
    with pytest.raises(Refused, match="its nonce"):
        client.obtain("--oidc-use-access-token")


def test_another_key_under_a_published_name_is_refused(client, stand_in):
    stand_in.key = new_key("first")
    with pytest.raises(Refused, match="none of the provider's keys verifies"):
        client.obtain()


def test_hmac_is_refused_even_with_a_published_key(client, stand_in):
    stand_in.key, stand_in.header = jwk.OctKey.generate_key(256, {"kid": "shared"}), {"alg": "HS256"}
    stand_in.published = [stand_in.key.as_dict()]
    with pytest.raises(Refused, match="its algorithm is HS256"):
        client.obtain()


@pytest.mark.parametrize(
    ("token", "fault"),
    [
        (unsigned({"alg": "none"}, {"sub": "ada"}), "its algorithm is none"),
        (unsigned({"alg": "ES256", "kid": "first"}, {"sub": "ada"}), "none of the provider's keys"),
        (unsigned({"alg": ["ES256"]}, {}), "algorithm|not a signed JWT"),
        (unsigned({"alg": "ES256"}, []), "not a signed JWT"),
        ("opaque", "not a signed JWT"),
    ],
)
def test_a_token_without_a_signature_is_refused(client, stand_in, token, fault):
    stand_in.tokens = {"id_token": token}
    with pytest.raises(Refused, match=fault):
        client.obtain()


def test_keys_are_fetched_again_only_for_one_that_is_unknown(client, stand_in):
    client.obtain()
    client.obtain()
    assert len(stand_in.forms("/keys")) == 1
    stand_in.key = new_key("second")
    stand_in.published = [{"kty": "future", "kid": "second"}, "junk", stand_in.key.as_dict(private=False)]
    assert client.obtain().subject == "ada"
    assert (len(stand_in.forms("/keys")), client.logins) == (2, 1)


def test_a_large_token_with_an_odd_header_and_several_audiences_is_accepted(client, stand_in):
    stand_in.header |= {"kid": None, "pi.atm": "x" * 600}
    stand_in.claims = {
        "groups": [f"group-{n:040}" for n in range(500)],
        "aud": ["a", "kubernetes"],
        "azp": "kubernetes",
    }
    assert len(client.obtain().token) > 30000


@pytest.mark.parametrize(("ahead", "said"), [(-10800, "180 minutes ahead of"), (10800, "180 minutes behind")])
def test_a_wrong_clock_is_reported_and_does_no_harm(client, stand_in, capfd, ahead, said):
    stand_in.clock_ahead = ahead
    assert 3590 < client.obtain().expires - time.time() <= 3600
    assert f"this machine's clock is {said} the provider's" in capfd.readouterr().err
    assert 3590 < client.obtain().expires - time.time() <= 3600
    assert capfd.readouterr().err == ""


def test_a_backdated_token_is_not_given_longer_than_it_has(client, stand_in):
    stand_in.claims = {"iat": time.time() - 300, "exp": time.time() + 600}
    assert 590 < client.obtain().expires - time.time() <= 600


@pytest.mark.parametrize(("stated", "life"), [(900, 900), ("900", 900), (None, 300), ("soon", 300)])
def test_an_access_token_lasts_as_long_as_the_answer_says(client, stand_in, stated, life):
    stand_in.tokens = {"expires_in": stated}
    issued = client.obtain("--oidc-use-access-token")
    assert (issued.token, issued.subject) == ("access-token-1", "ada")
    assert life - 10 < issued.expires - time.time() <= life
