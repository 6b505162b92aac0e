"""OAuth sign-in at the gateway, request by request. Real clients are in test_sign_in_peers.py."""

import base64
import hashlib
import ssl
import time
from datetime import timedelta
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
import pytest
from aiohttp import web
from django.core import serializers
from django.core.cache import cache
from django.test import Client as Browser
from django.utils import timezone

from accounts import tokens
from accounts.audit import OPERATOR
from accounts.members import add_member, change_member
from accounts.models import AuditEntry
from accounts.models.submits import Submit
from accounts.models.tokens import Scope, Token
from accounts.tokens import InvalidToken, authenticate
from core import outbound
from gateway.models import ToolSet
from gateway.sign_in import views
from gateway.sign_in.models import Client, Consent
from gateway.sign_in.tasks import sweep
from pinkfish.console.base import admin_url
from tests.support.certificates import certificate_for_localhost
from tests.support.gateway import text
from tests.support.loopback import serving
from tools.models import ToolCall

pytestmark = pytest.mark.django_db

VERIFIER = "v" * 43
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode()[:43]
CALLBACK = "https://app.example/callback"


@pytest.fixture(autouse=True)
def fresh_rates():
    cache.clear()


def register(**metadata):
    usual = {"client_name": "Desk", "redirect_uris": [CALLBACK]}
    metadata = usual | {"token_endpoint_auth_method": "none"} | metadata
    return Browser(enforce_csrf_checks=True).post("/oauth/register", metadata, "application/json")


def answer_in(url):
    return dict(parse_qsl(urlsplit(url).query))


class App:
    """A client, and the browser of the member who uses it."""

    def __init__(self, browser, site):
        self.browser, self.site, self.id = browser, site, register().json()["client_id"]

    def url(self, **changes):
        query = {
            "client_id": self.id,
            "response_type": "code",
            "redirect_uri": CALLBACK,
            "code_challenge": CHALLENGE,
            "code_challenge_method": "S256",
            "state": "a b&c",
            "resource": f"{self.site}/gateway",
        }
        return f"/oauth/authorize?{urlencode(query | changes)}"

    def ask(self, **changes):
        return self.browser.get(self.url(**changes))

    def code(self, **changes):
        return answer_in(self.browser.post(self.url(**changes), {"allow": ""}).url)["code"]

    def post(self, path, headers=None, **form):
        body, kind = urlencode({"client_id": self.id} | form), "application/x-www-form-urlencoded"
        return Browser(enforce_csrf_checks=True).post(path, body, kind, headers=headers).json()

    def exchange(self, code, **changes):
        form = {"code": code, "code_verifier": VERIFIER, "redirect_uri": CALLBACK} | changes
        return self.post("/oauth/token", grant_type="authorization_code", **form)

    def sign_in(self, **changes):
        return self.exchange(self.code(**changes))

    def refresh(self, held, **changes):
        form = {"grant_type": "refresh_token", "refresh_token": held["refresh_token"]}
        return self.post("/oauth/token", **form | changes)


@pytest.fixture
def app(builder, signed_in, settings):
    return App(signed_in(builder), settings.PINKFISH_URL)


def works(held, address="/gateway"):
    try:
        return bool(authenticate(held["access_token"], [Scope.GATEWAY], address))
    except InvalidToken:
        return False


def test_a_client_finds_its_way_from_the_401_to_a_call_that_monitor_names(
    caller, connected, builder, signed_in
):
    metadata = f"{caller.site}/.well-known/oauth-protected-resource/crm"
    refused = caller.send("/crm", {}, Authorization="")
    assert refused.headers["WWW-Authenticate"] == (
        f'Bearer resource_metadata="{metadata}", scope="gateway"'
    )
    found = caller.send(metadata.removeprefix(caller.site), method="GET").json
    assert found["authorization_servers"] == [caller.site]
    held = App(signed_in(builder), caller.site).sign_in(resource=found["resource"])
    caller.jwt = held["access_token"]
    assert text(caller.call("/crm", "whoami")) == "builder"
    assert ToolCall.objects.get().token_name == "Desk (unverified)"
    elsewhere = caller.request("/gateway", "tools/list")
    assert elsewhere.status == 401 and "invalid_token" in elsewhere.headers["WWW-Authenticate"]


def test_a_client_that_was_limited_to_a_set_reaches_nothing_else(caller, crm, builder, signed_in):
    ToolSet.objects.create(organization=builder.organization, owner=builder, name="No", slug="none")
    app = App(signed_in(builder), caller.site)
    allowed = app.browser.post(app.url(resource=caller.site), {"allow": "", "tool_set": "none"})
    caller.jwt = app.exchange(answer_in(allowed.url)["code"])["access_token"]
    assert caller.tools("/gateway") == caller.tools("/sets/none") == {}
    assert caller.request("/crm", "tools/list").status == 403
    assert "Only No" in app.browser.get("/tokens/").text


def test_any_sites_script_may_call_the_endpoints_but_not_read_the_consent_page(app, client):
    server = client.get("/.well-known/oauth-authorization-server").json()
    assert (server["issuer"], server["code_challenge_methods_supported"]) == (app.site, ["S256"])
    paths = [server[f"{each}_endpoint"] for each in ("token", "registration", "revocation")]
    for path in (*paths, "/.well-known/oauth-protected-resource/sets/sales"):
        assert client.options(path)["Access-Control-Allow-Origin"] == "*"
    assert client.get("/.well-known/oauth-protected-resource").json()["resource"] == app.site
    assert "Access-Control-Allow-Origin" not in app.ask() and app.ask()["X-Frame-Options"] == "DENY"


def test_an_access_token_is_good_for_the_gateway_alone_whatever_was_asked(app, client):
    held = app.sign_in(scope="api approve", resource=app.site.upper() + "/")
    assert held["scope"] == "gateway" and works(held) and works(held, "/crm")
    bearer = {"Authorization": f"Bearer {held['access_token']}"}
    assert client.get("/api/approvals", headers=bearer).status_code == 401
    assert not works({"access_token": held["refresh_token"]})


def test_an_access_token_costs_one_query_and_ends_after_an_hour(
    app, django_assert_num_queries, monkeypatch
):
    held = app.sign_in()
    assert works(held)
    with django_assert_num_queries(1):
        assert works(held)
    monkeypatch.setattr(tokens, "time", SimpleNamespace(time=lambda: time.time() + 3601))
    assert not works(held)


def test_the_consent_page_says_who_asks_for_what_and_where(app, builder):
    app.id = register(client_name="<b>Desk</b>\u202e\0").json()["client_id"]
    page = app.ask(resource=f"{app.site}/crm").text
    for shown in ("&lt;b&gt;Desk&lt;/b&gt;<", "Unverified", "app.example", "/crm<", builder.email):
        assert shown in page
    assert builder.organization.name in page and not Token.objects.exists()
    denied = app.browser.post(app.url(), {"deny": ""}).url
    assert answer_in(denied) == {"error": "access_denied", "state": "a b&c", "iss": app.site}
    assert not Token.objects.exists()


def test_a_consent_is_for_the_organization_that_its_page_showed(app, builder, outsider):
    twin = add_member(OPERATOR, outsider.organization, builder.email)
    assert f"_organization={twin.organization_id}" in app.ask().text
    app.browser.post(app.url(), {"allow": "", "_organization": twin.organization_id})
    assert Token.objects.get().member == twin


def test_a_consent_is_limited_to_the_set_of_its_address_or_to_a_chosen_one(app, builder, teammate):
    for owner, slug in ((builder, "sales"), (teammate, "private")):
        ToolSet.objects.create(organization=owner.organization, owner=owner, name=slug, slug=slug)
    assert "Only sales" in app.ask().text and "private" not in app.ask().text
    hidden = app.url(resource=f"{app.site}/sets/private")
    for url, chosen in ((hidden, ""), (hidden, "sales"), (app.url(), "private")):
        assert "not available" in app.browser.post(url, {"allow": "", "tool_set": chosen}).text
    assert not Token.objects.exists()
    app.browser.post(app.url(), {"allow": "", "tool_set": "sales"})
    held = app.refresh(app.sign_in(resource=f"{app.site}/sets/sales"))
    assert works(held, "/sets/sales") and not works(held)
    sales = ToolSet.objects.get(slug="sales")
    assert [token.tool_set_id for token in Token.objects.all()] == [sales.pk] * 2


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"code_challenge": ""}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge_method": ""}, "invalid_request"),
        ({"response_type": "code token"}, "unsupported_response_type"),
        ({"resource": "https://other.example/gateway"}, "invalid_target"),
        ({"resource": "http://["}, "invalid_target"),
        ({"redirect_uri": f"{CALLBACK}/more"}, None),
        ({"redirect_uri": "https://app.example:8443/callback"}, None),
        ({"client_id": "unknown\0"}, None),
    ],
)
def test_a_faulty_request_gives_no_code_and_leads_to_no_other_site(app, changes, error):
    page = app.browser.post(app.url(**changes), {"allow": ""})
    assert page.status_code == 400 and not Token.objects.exists()
    assert answer_in(page.context["reply_url"]).get("error") == error


@pytest.mark.parametrize("name", ["client_id", "redirect_uri", "resource", "state"])
def test_a_parameter_that_comes_twice_gives_no_code(app, name):
    twice = f"{app.url()}&{urlencode({name: answer_in(app.url())[name]})}"
    assert app.browser.post(twice, {"allow": ""}).status_code == 400
    assert not Token.objects.exists()


def test_an_access_token_works_only_at_the_resource_that_it_was_asked_for(app):
    held = app.exchange(app.code(resource=""), resource=f"{app.site}/crm")
    assert works(held, "/crm") and not works(held)
    held = app.refresh(held, resource=f"{app.site}/gateway")
    assert works(held) and not works(held, "/crm")


def test_a_strangers_request_to_revoke_stores_nothing(app):
    assert app.post("/oauth/revoke", token="unknown", _submit_token="1") == {}
    assert not Submit.objects.exists()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]"])
def test_a_loopback_redirect_may_have_any_port(app, host):
    app.id = register(redirect_uris=[f"http://{host}:1/back", "app://back"]).json()["client_id"]
    here = f"http://{host}:49152/back"
    assert works(app.exchange(app.code(redirect_uri=here), redirect_uri=here))
    assert app.ask(redirect_uri=f"{here}/other").status_code == 400
    assert app.ask(redirect_uri="app://back").status_code == 400
    assert answer_in(app.ask(redirect_uri=here, code_challenge="").url)["iss"] == app.site


def test_a_code_needs_its_verifier_client_redirect_and_resource_and_works_once(app):
    code = app.code()
    for wrong in (
        {"code_verifier": "é" * 43},
        {"code_verifier": ""},
        {"client_id": register().json()["client_id"]},
        {"redirect_uri": f"{CALLBACK}2"},
        {"resource": f"{app.site}/crm"},
    ):
        assert "error" in app.exchange(code, **wrong)
    assert app.refresh({"refresh_token": code})["error"] == "invalid_grant"
    held = app.exchange(code, redirect_uri="")
    assert app.exchange(held["refresh_token"])["error"] == "invalid_grant" and works(held)
    assert app.exchange(code)["error"] == "invalid_grant" and not works(held)
    assert app.post("/oauth/token", grant_type="password")["error"] == "unsupported_grant_type"


@pytest.mark.postgres
def test_a_refresh_token_that_comes_again_signs_the_client_out(app):
    first = app.sign_in()
    second = app.refresh(first)
    assert works(second) and second["refresh_token"] != first["refresh_token"]
    assert app.refresh(first)["error"] == app.refresh(second)["error"] == "invalid_grant"
    assert not works(second) and AuditEntry.objects.filter(action="token.reused").count() == 1


def test_calls_that_find_their_token_expired_together_may_each_renew_it(app):
    first = app.sign_in()
    Consent.objects.update(renewed_at=timezone.now() - timedelta(hours=1))
    one, other = app.refresh(first), app.refresh(first)
    assert one["refresh_token"] == other["refresh_token"] and works(one) and works(other)
    Consent.objects.update(repeatable_until=timezone.now())
    assert "error" in app.refresh(first) and not works(one)


def test_a_client_stays_connected_through_a_restore_but_not_past_a_tokens_life(app):
    held, backup = app.sign_in(), Consent.objects.get()
    held = app.refresh(app.refresh(held))
    backup.save()
    Token.objects.update(created_at=timezone.now() - timedelta(days=365))
    held = app.refresh(held)
    assert works(held) and Token.objects.get().expires_at < timezone.now() + timedelta(days=1)
    Token.objects.update(expires_at=timezone.now())
    assert app.refresh(held)["error"] == "invalid_grant"


def test_a_client_with_a_secret_must_show_it_and_nothing_is_stored_in_the_clear(app):
    registered = register(token_endpoint_auth_method=None).json()
    app.id, secret = registered["client_id"], registered["client_secret"]
    code = app.code()
    assert app.exchange(code)["error"] == "invalid_client"
    basic = {"Authorization": "Basic " + base64.b64encode(f"{app.id}:{secret}".encode()).decode()}
    held = app.refresh(app.exchange(code, headers=basic, client_id=""), client_secret=secret)
    rows = [row for model in (Client, Consent, Token, AuditEntry) for row in model.objects.all()]
    stored = serializers.serialize("json", rows)
    assert works(held)
    assert not any(
        each in stored for each in (secret, code, held["access_token"], held["refresh_token"])
    )


@pytest.mark.parametrize("way", ["member", "admin", "access_token", "refresh_token", "leaving"])
def test_each_way_of_revoking_ends_both_tokens_and_is_logged(app, way, builder, admin, signed_in):
    held, token = app.sign_in(), Token.objects.get()
    if way == "member":
        assert app.browser.get("/tokens/").text.count("<strong>Desk (unverified)") == 1
        app.browser.post(f"/tokens/{token.pk}/revoke/")
    elif way == "admin":
        assert "Desk (unverified)" in signed_in(admin).get("/admin/tokens/?kind=client").text
        assert CALLBACK in signed_in(admin).get(admin_url(token)).text
        signed_in(admin).post(admin_url(token, "revoke"))
    elif way == "leaving":
        for is_active in (False, True):
            change_member(OPERATOR, builder, role=builder.role, is_active=is_active)
    else:
        app.post("/oauth/revoke", token=held[way], client_id=register().json()["client_id"])
        assert works(held)
        app.post("/oauth/revoke", token=held[way])
    assert not works(held) and app.refresh(held)["error"] == "invalid_grant"
    logged = AuditEntry.objects.filter(target="Desk (unverified)").values_list("action", flat=True)
    assert set(logged) == {"token.issued", "token.connected", "token.revoked"}


def test_a_redirect_address_is_https_or_loopback():
    for uri in (
        *("http://app.example/", "javascript:alert(1)", "https://a.example@b.example/", 7),
        *("https://a.example\\.b.example/", f"{CALLBACK}#x", "http://localhost.example/"),
        CALLBACK + "x" * 1000,
    ):
        assert register(redirect_uris=[uri]).json()["error"] == "invalid_redirect_uri"
    assert register(client_name="x" * 20_000).json()["error"] == "invalid_client_metadata"
    assert not Client.objects.exists()


def test_registration_is_limited_and_what_nobody_used_is_swept(app, monkeypatch):
    monkeypatch.setattr(views, "MAX_REGISTRATIONS_FROM_ONE_ADDRESS", "2/h")
    assert [register().status_code for _ in range(2)] == [201, 429]
    held, unclaimed = app.sign_in(), app.code()
    for model in (Client, Consent, Token):
        model.objects.update(created_at=timezone.now() - timedelta(days=2))
    assert app.exchange(unclaimed)["error"] == "invalid_grant"
    sweep()
    assert Client.objects.get().client_id == app.id
    assert works(held) and Token.objects.live().count() == 1


@pytest.fixture
def published(app, tmp_path, monkeypatch, settings):
    """`app` with a metadata document, on a loopback server with TLS."""
    pem, tls = (
        certificate_for_localhost(tmp_path / "a.pem"),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
    )
    tls.load_cert_chain(pem)
    trusting = ssl.create_default_context(cafile=pem)
    trusting.verify_flags = ssl.VERIFY_DEFAULT
    monkeypatch.setattr(httpx2, "create_ssl_context", lambda: trusting)
    monkeypatch.setattr(outbound, "_pools", {})
    site = SimpleNamespace(document={}, status=200, requests=0)

    async def serve(request):
        site.requests += 1
        usual = {"client_id": app.id, "client_name": "Desk", "redirect_uris": [CALLBACK]}
        moved = {"Location": "/moved"}
        return web.json_response(usual | site.document, status=site.status, headers=moved)

    with serving(serve, tls) as origin:
        app.id = origin.replace("127.0.0.1", "localhost") + "/client.json"
        yield site


def test_a_client_with_a_metadata_document_is_shown_with_its_host(app, published):
    assert Browser().get(app.url()).url.startswith("/accounts/login/") and not published.requests
    page, host = app.ask().text, urlsplit(app.id).netloc
    assert f"Described by <strong>{host}" in page and "Unverified" not in page
    assert works(app.refresh(app.sign_in())) and Token.objects.get().name == f"Desk ({host})"
    published.document = {"redirect_uris": ["https://new.example/"]}
    assert app.browser.get(f"{app.url()}&client_id=").status_code == 400
    assert app.ask().status_code == 400


def test_the_consent_page_warns_if_the_access_goes_to_another_host_than_the_clients(app, published):
    published.document = {"redirect_uris": [CALLBACK, f"{app.id}/back"]}
    assert "Whoever runs app.example gets this access" in app.ask().text
    own = app.ask(redirect_uri=f"{app.id}/back")
    assert own.status_code == 200 and "Whoever runs" not in own.text


def test_a_metadata_document_is_its_own_small_and_at_an_allowed_address(app, published, settings):
    for published.document, reason in (
        ({"client_id": "https://app.example/client.json"}, "another client_id"),
        ({"token_endpoint_auth_method": "client_secret_post"}, "the method none"),
        ({"client_name": "x" * 20_000}, "larger than"),
    ):
        assert reason in app.ask().text
    published.document, published.status = {}, 302
    assert "HTTP 302" in app.ask().text
    for wrong in (app.id.replace("https", "http"), app.id.removesuffix("client.json")):
        assert "with a path" in app.ask(client_id=wrong).text
    settings.PINKFISH_FETCH_ALLOW = []
    assert "not a public address" in app.ask().text and published.requests == 4
