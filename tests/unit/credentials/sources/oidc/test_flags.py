"""What the flags mean, and which of them pick the identity."""

import subprocess
import sys

import pytest

from kubectl_secure.credentials.call import parse_call
from kubectl_secure.credentials.sources.base import Caller
from kubectl_secure.errors import UsageError
from tests.harness.credentials.oidc_stand_in import unsigned

USUAL = ["oidc", "--oidc-issuer-url=https://issuer.invalid", "--oidc-client-id=kubernetes"]
CALLER = Caller()


def source(flags: str = ""):
    return parse_call([*USUAL, *flags.split()]).source


def identity(flags: str = ""):
    return source(flags).identity(CALLER)


def test_a_kubelogin_stanza_is_understood():
    settings = source(
        "--oidc-extra-scope=email,groups --oidc-extra-scope email --oidc-use-access-token=true --oidc-use-pkce -v1 "
        "--oidc-pkce-method=S256 --tls-renegotiation-once --logtostderr=false --log_dir /x --listen-port=1,2 "
        "--listen-address=[::1]:3 --oidc-auth-request-extra-params=a=1,b=2 --skip-open-browser=false -v0"
    ).settings
    assert (settings.scopes, settings.use_access_token) == (("email", "groups"), True)
    assert (settings.extra_params, settings.login.open_browser) == ({"a": "1", "b": "2"}, True)
    assert settings.login.addresses == (("::1", 3), ("127.0.0.1", 1), ("127.0.0.1", 2))


def test_the_ports_are_those_that_providers_have_registered():
    assert source().settings.login.addresses == (("127.0.0.1", 8000), ("127.0.0.1", 18000))
    assert source("--oidc-redirect-url=http://localhost:9/back").settings.login.addresses == (("127.0.0.1", 9),)


@pytest.mark.parametrize(
    ("flags", "fault"),
    [
        ("--oidc-issuer-url=http://issuer.invalid", "must be an https URL"),
        ("--oidc-issuer-url=https://ada:hunter2@issuer.invalid", "must be an https URL"),
        ("--oidc-client-id=", "is empty"),
        ("--grant-type=password", "password grant is not supported"),
        ("--username=ada --password=hunter2", "password grant is not supported"),
        ("--grant-type=implicit", "must be one of auto, authcode"),
        ("--oidc-pkce-method=no", "PKCE is always used"),
        ("--oidc-auth-request-extra-params=state=hunter2", "cannot set state"),
        ("--oidc-request-header=hunter2", "write KEY=VALUE"),
        ("--oidc-client-secret=hunter2 --oidc-client-secret-env=X", "more than one way"),
        ("--grant-type=client-credentials", "needs --oidc-client-secret-file"),
        ("--grant-type=client-credentials --oidc-client-secret-env=hunter2", "empty or unset"),
        ("--grant-type=token-exchange", "goes with --subject-token-file"),
        ("--grant-type=token-exchange --subject-token-file=/hunter2", "No such file"),
        ("--audience=prod", "is for client-credentials and token-exchange"),
        ("--listen-address=127.0.0.1:99999", "is not HOST:PORT"),
        ("--local-server-cert=x", "give both"),
    ],
)
def test_what_cannot_be_honoured_is_refused_without_repeating_a_secret(flags, fault):
    with pytest.raises(UsageError, match=fault) as caught:
        identity(flags)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("flags", ["--oidc-extra-scope=groups", "--oidc-use-access-token"])
def test_another_token_of_the_same_person_is_a_variant(flags):
    assert identity(flags) == identity() == identity("--grant-type=device-code")
    assert source(flags).variant(CALLER) != source().variant(CALLER)


def test_whatever_picks_the_person_picks_the_identity():
    choices = [
        *("", "--oidc-client-id=other", "--oidc-issuer-url=https://other.invalid", "--token-cache-dir=/admin"),
        "--oidc-auth-request-extra-params=login_hint=admin",
        *(f"--grant-type=client-credentials --oidc-client-secret=hunter{n}" for n in (1, 2)),
    ]
    identities = {str(identity(flags)) for flags in choices}
    assert len(identities) == len(choices)
    assert "hunter" not in str(identities)


def test_a_job_is_known_by_its_tokens_issuer_and_subject(tmp_path):
    file = tmp_path / "token"
    flags = f"--grant-type=token-exchange --subject-token-file={file}"

    def of(**claims):
        file.write_text(unsigned({}, claims))
        return identity(flags)

    assert of(iss="ci", sub="main", jti=1) == of(iss="ci", sub="main", jti=2) != of(iss="ci", sub="fork")
    assert of(jti=1) != of(jti=2)
    assert source(flags).files() == [str(file)]


def test_jobs_with_one_subject_and_other_claims_share_no_token(tmp_path):
    def variant(**claims):
        (tmp_path / "token").write_text(unsigned({}, {"iss": "ci", "sub": "main"} | claims))
        return source(f"--grant-type=token-exchange --subject-token-file={tmp_path}/token").variant(CALLER)

    assert (
        variant(actor="ada", jti=1, iat=1) == variant(actor="ada", jti=2, iat=2) != variant(actor="bob", jti=1, iat=1)
    )


def test_finding_the_identity_loads_no_http_or_jose_library():
    script = f"""
import sys
from kubectl_secure.credentials.call import parse_call
parse_call({USUAL}).source.identity(None)
print({{"requests", "joserfc"}} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
