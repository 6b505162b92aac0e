import json
import shlex
import tomllib

from django.urls import reverse

from accounts.tokens import authenticate, issue_token
from gateway.client_settings import client_settings

NEW = {"name": "Laptop", "scope": "gateway", "days": 30}


def test_a_new_token_is_shown_once_and_fills_in_the_settings(builder, signed_in):
    browser = signed_in(builder)
    made = browser.post("/tokens/", NEW)
    jwt = made.context["jwt"]
    token = authenticate(jwt, ["gateway"])
    assert (token.member, round((token.expires_at - token.created_at).total_seconds() / 86400)) == (
        builder,
        30,
    )
    assert all(jwt in each.text for each in made.context["clients"])
    assert "no-store" in made["Cache-Control"]
    later = browser.get("/tokens/").text
    assert "Laptop" in later and jwt not in later


def test_a_token_for_the_api_stays_out_of_the_gateways_settings(builder, signed_in):
    made = signed_in(builder).post("/tokens/", NEW | {"scope": "api"})
    assert authenticate(made.context["jwt"], ["api"])
    assert made.context["clients"] == client_settings("")


def test_a_token_needs_a_name_and_an_offered_lifetime(builder, signed_in):
    refused = signed_in(builder).post("/tokens/", NEW | {"name": " ", "days": 9999})
    assert set(refused.context["form"].errors) == {"name", "days"}
    assert not builder.tokens.exists()


def test_only_its_holder_sees_and_revokes_a_token_here(builder, teammate, signed_in):
    token, _ = issue_token(builder, builder, "Nightly export")
    revoke = reverse("gateway:revoke", args=[token.pk])
    assert token.name not in signed_in(teammate).get("/tokens/").text
    assert signed_in(teammate).post(revoke).status_code == 404
    assert builder.tokens.live().exists()
    signed_in(builder).post(revoke)
    assert not builder.tokens.live().exists()


def test_the_settings_are_valid_in_their_files_formats(settings):
    texts = {each.client: each.text for each in client_settings("abc")}
    url, headers = f"{settings.PINKFISH_URL}/gateway", {"Authorization": "Bearer abc"}
    assert json.loads(texts["Cursor"])["mcpServers"]["pinkfish"] == {"url": url, "headers": headers}
    assert json.loads(texts["VS Code"])["servers"]["pinkfish"]["type"] == "http"
    bridge = json.loads(texts["Claude Desktop"])["mcpServers"]["pinkfish"]
    assert url in bridge["args"] and bridge["env"] == {"PINKFISH_BEARER": "Bearer abc"}
    codex = tomllib.loads(texts["Codex"])["mcp_servers"]["pinkfish"]
    assert codex == {"url": url, "http_headers": headers, "tool_timeout_sec": 1020}
    claude_code = json.loads(shlex.split(texts["Claude Code"])[-1])
    assert claude_code == {"type": "http", "url": url, "headers": headers, "timeout": 1_020_000}
