"""Discovery and each grant, against a provider that is odd or wrong."""

import socket
from base64 import b64encode
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

from kubectl_secure.credentials.sources.base import LoginNeeded
from kubectl_secure.credentials.sources.oidc import device
from kubectl_secure.errors import Failure, Refused, Unavailable
from tests.harness.connection.pki import Authority
from tests.harness.connection.servers import Tunnel, serving
from tests.harness.credentials.oidc_stand_in import HANG_UP

DEVICE = "--grant-type=device-code"


@pytest.mark.parametrize(
    ("metadata", "fault"),
    [
        ({"issuer": "https://other.invalid"}, "calls itself https://other.invalid"),
        ({"authorization_endpoint": "file:///etc/passwd"}, "authorization_endpoint is not an https URL"),
        ({"authorization_endpoint": None}, "has no authorization_endpoint"),
        ({"token_endpoint": "http://127.0.0.1/token"}, "token_endpoint is not an https URL"),
    ],
)
def test_a_bad_discovery_document_is_refused(client, stand_in, metadata, fault):
    stand_in.metadata = metadata
    with pytest.raises(Failure, match=fault):
        client.obtain()


def test_a_private_authority_must_be_named(client, stand_in):
    inline = f"--certificate-authority-data={b64encode(stand_in.ca_file.read_bytes()).decode()}"
    client.obtain()
    stand_in.ca_file.write_bytes(Authority("other").pem)
    with pytest.raises(Unavailable, match="is not trusted"):
        client.obtain()
    assert client.obtain(inline).subject == client.obtain("--insecure-skip-tls-verify=true").subject == "ada"


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_the_provider_is_reached_through_a_proxy(client, stand_in, scheme):
    with serving(Tunnel(stand_in.server_address)) as proxy:
        client.obtain(f"--proxy-url={scheme}://127.0.0.1:{proxy.port}")
    assert proxy.seen == [f"127.0.0.1:{stand_in.port}"] * 3


@pytest.mark.parametrize(("grant", "start"), [("authcode", "/authorize"), ("device-code", "/device")])
def test_pkce_is_sent_unadvertised_along_with_the_users_headers_and_parameters(client, stand_in, grant, start):
    extras = ["--oidc-request-header=Origin=http://localhost", "--oidc-auth-request-extra-params=login_hint=a,b"]
    client.obtain(f"--grant-type={grant}", *extras)
    (begun,) = stand_in.forms(start)
    assert (begun["code_challenge_method"], begun["login_hint"]) == ("S256", "a,b")
    ((form, headers),) = [(form, headers) for path, form, headers in stand_in.seen if path == "/token"]
    assert (len(form["code_verifier"]), headers["Origin"]) == (43, "http://localhost")


def test_stray_requests_and_idle_connections_do_not_end_a_login(client, monkeypatch):
    statuses, browse = [], client.browse

    def browse_after_strays(url):
        back = parse_qs(urlsplit(url).query)["redirect_uri"][0]
        with socket.create_connection(("127.0.0.1", urlsplit(back).port)):
            for path in ("/favicon.ico", "/?code=x&state=wrong", "/?error=access_denied", "/?code=x&state=%FF"):
                statuses.append(requests.get(back + path, timeout=5).status_code)
        browse(url)

    monkeypatch.setattr(client, "browse", browse_after_strays)
    assert client.obtain().subject == "ada"
    assert statuses == [400] * 4


def test_a_code_with_the_wrong_state_is_never_redeemed(client, stand_in):
    stand_in.reply = {"state": "another"}
    with pytest.raises(LoginNeeded, match="not completed within 1 s"):
        client.obtain("--authentication-timeout-sec=1")
    assert not stand_in.forms()


@pytest.mark.parametrize("issuer", ["https://other.invalid", None])
def test_a_code_from_another_issuer_is_never_redeemed(client, stand_in, issuer):
    stand_in.metadata, stand_in.reply = {"authorization_response_iss_parameter_supported": True}, {"iss": issuer}
    with pytest.raises(Refused, match="the login was answered by"):
        client.obtain()
    assert not stand_in.forms()


def test_the_providers_words_are_text_in_the_page(client, stand_in):
    stand_in.reply = {"code": None, "error": "access_denied", "error_description": "<script>\x1b[2J"}
    with pytest.raises(Refused, match="access_denied"):
        client.obtain()
    stand_in.reply, stand_in.claims = {}, {"email": "<b>ada"}
    client.obtain()
    refused, accepted = (page.result() for page in client.pages)
    assert r"&lt;script&gt;\x1b[2J" in refused.text
    assert "logged in as &lt;b&gt;ada" in accepted.text
    assert accepted.headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_the_login_can_come_back_over_tls_and_end_on_another_page(client, stand_in, tmp_path):
    pem = tmp_path / "server.pem"
    tls = [f"--local-server-cert={pem}", f"--local-server-key={pem}", "--oidc-redirect-url-hostname=127.0.0.1"]
    client.obtain(*tls, f"--open-url-after-authentication={stand_in.issuer}/welcome")
    page = client.pages[0].result()
    assert page.url.startswith("https://127.0.0.1:")
    assert page.headers["Location"] == f"{stand_in.issuer}/welcome"


def test_a_busy_port_is_passed_over_and_with_none_free_no_login_is_begun(client, stand_in):
    busy = f"--listen-address=127.0.0.1:{stand_in.port}"
    with pytest.raises(Unavailable, match="cannot listen for the browser's return"):
        client.obtain(busy)
    assert client.logins == 0
    assert client.obtain(f"{busy},127.0.0.1:0").subject == "ada"


def test_the_keyboard_grant_does_not_read_a_stdin_that_is_not_a_terminal(client):
    with pytest.raises(LoginNeeded, match="needs a terminal"):
        client.obtain("--grant-type=authcode-keyboard")
    assert client.logins == 0


@pytest.mark.parametrize(
    ("variables", "offered", "path"),
    [
        ({}, True, "/authorize"),
        ({"SSH_CONNECTION": "x"}, True, "/device"),
        ({"DISPLAY": ""}, True, "/device"),
        ({"SSH_CONNECTION": "x"}, False, "/authorize"),
    ],
)
def test_the_device_flow_is_chosen_where_no_browser_is(client, stand_in, monkeypatch, variables, offered, path):
    monkeypatch.setattr("sys.platform", "linux")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    stand_in.metadata = {} if offered else {"device_authorization_endpoint": None}
    client.obtain()
    assert (stand_in.seen[1][0], client.logins) == (path, 1)


def test_googles_device_flow_is_followed_at_the_pace_that_it_asks_for(client, stand_in, monkeypatch, capfd):
    pauses = []
    monkeypatch.setattr(device.time, "sleep", pauses.append)
    url = f"{stand_in.issuer}/google"
    stand_in.offer = {"verification_uri": None, "verification_url": url, "interval": None, "user_code": "AB\x1b[2J"}
    stand_in.script["/token"] = [(428, {"error": "authorization_pending"}), (403, {"error": "slow_down"}), HANG_UP]
    assert client.obtain(DEVICE).subject == "ada"
    assert pauses == [5, 5, 10, 20]
    assert capfd.readouterr().err == f"note: to log in, confirm the code AB\\x1b[2J at {url}\n"


@pytest.mark.parametrize(
    ("error", "fault"),
    [("access_denied", "access_denied"), ("expired_token", "code expired"), ("authorization_pending", "within 0.2 s")],
)
def test_a_device_login_ends(client, stand_in, error, fault):
    stand_in.offer, stand_in.script["/token"] = {"expires_in": 0.2}, [(400, {"error": error})] * 100
    with pytest.raises(Refused, match=fault):
        client.obtain(DEVICE)


def test_an_outage_before_the_code_is_shown_is_not_an_unanswered_login(client, stand_in):
    stand_in.script["/device"] = [(503, "")]
    with pytest.raises(Unavailable, match="HTTP 503"):
        client.obtain(DEVICE)
    assert client.logins == 0


def test_no_browser_is_started_on_a_device_address_that_is_not_https(client, stand_in):
    stand_in.offer = {"verification_uri": "--profile=x"}
    with pytest.raises(Unavailable, match="not an https URL"):
        client.obtain(DEVICE)
    assert not client.pages


def test_token_exchange_sends_what_the_rfc_and_dex_ask_for(client, stand_in, monkeypatch):
    monkeypatch.setenv("JOB", "the-jobs-token\n")
    flags = [
        "--grant-type=token-exchange",
        "--subject-token-env=JOB",
        "--subject-token-type=id_token",
        "--audience=prod",
    ]
    issued = client.obtain(*flags, "--oidc-use-access-token", "--oidc-auth-request-extra-params=connector_id=github")
    assert issued.token == "access-token-1"
    assert stand_in.forms() == [
        {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token": "the-jobs-token",
            "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
            "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
            "audience": "prod",
            "connector_id": "github",
            "client_id": "kubernetes",
        }
    ]
    stand_in.tokens = {
        "access_token": stand_in.id_token(),
        "issued_token_type": stand_in.forms()[0]["subject_token_type"],
    }
    with pytest.raises(Refused, match="it is for kubernetes, and not for prod"):
        client.obtain(*flags)
