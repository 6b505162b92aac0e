import json
import re
import struct
from base64 import b64decode
from io import BytesIO, StringIO
from zipfile import ZipFile

import pytest
import yaml
from django.core.management import call_command

from accounts.models import AuditEntry
from tests.support.model_server import say
from tests.support.teams import APP, IDS, OTHER_TENANT, SECRETS, TENANT
from triggers.chat_apps.models import Bot

PAGE = "/admin/chat-apps/teams/"
SECRET = SECRETS["client_secret"]
WORKSPACE = f"""
organization: {{slug: acme, name: Acme}}
triggers:
  - slug: sales-bot
    kind: teams
    creator: builder@example.com
    agent: sales-assistant
    app_id: {APP.upper()}
    tenant_id: {TENANT}
    client_secret_env: TEAMS_CLIENT_SECRET
"""


def package_on(page):
    return ZipFile(BytesIO(b64decode(re.search(r'application/zip;base64,([^"]+)', page.text)[1])))


def test_installing_gives_the_app_package_and_shows_no_secret(teams, signed_in, admin, settings):
    client = signed_in(admin)
    assert f"{settings.PINKFISH_URL}/teams/acme/messages" in client.get(PAGE).text
    page = client.post(PAGE, IDS | SECRETS | {"app_id": f" {{{APP.upper()}}}\n"}, follow=True)
    assert f"The bot is connected to “Tenant {TENANT}”." in page.text
    package = package_on(page)
    manifest = json.loads(package.read("manifest.json"))
    assert (manifest["id"], manifest["bots"][0]["botId"]) == (APP, APP)
    icons = manifest["icons"].items()
    sizes = {kind: struct.unpack(">II", package.read(name)[16:24]) for kind, name in icons}
    assert sizes == {"color": (192, 192), "outline": (32, 32)}
    kept = [page.text, manifest, *Bot.objects.values(), *AuditEntry.objects.values()]
    assert SECRET not in str(kept)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"client_secret": "wrong"}, "401. AADSTS7000215: Invalid client secret provided."),
        ({"tenant_id": OTHER_TENANT}, "AADSTS90002: Tenant not found."),
        ({"tenant_id": "acme.example"}, "36 characters with hyphens"),
        ({"app_id": ""}, "Enter the app ID and the tenant ID."),
    ],
)
def test_connection_test_names_the_fault(teams, signed_in, admin, change, told):
    assert told in signed_in(admin).post(PAGE, IDS | SECRETS | change, follow=True).text


def test_connection_test_reads_the_keys_too(teams, signed_in, admin):
    teams.fail("keys", 404)
    assert (
        "TEAMS_KEYS_URL could not" in signed_in(admin).post(PAGE, IDS | SECRETS, follow=True).text
    )


def test_sdk_passes_the_outbound_guard(teams, signed_in, admin, settings):
    settings.PINKFISH_OUTBOUND_ALLOW = []
    assert "PINKFISH_OUTBOUND_ALLOW" in signed_in(admin).post(PAGE, IDS | SECRETS, follow=True).text
    assert teams.calls == []


def test_owner_reads_the_steps_before_there_is_anything_to_enter(agent, signed_in, builder):
    client = signed_in(builder)
    client.post(f"/triggers/new/teams/?agent={agent.slug}", {"name": "Sales bot"})
    page = client.post("/triggers/sales-bot/test-bot/", follow=True)
    assert "/teams/acme/sales-bot/messages" in page.text and "are not all set" in page.text


def test_dedicated_bots_package_has_the_agents_name(dedicated, signed_in, builder):
    package = package_on(signed_in(builder).get("/triggers/sales-bot/"))
    assert json.loads(package.read("manifest.json"))["name"]["short"] == "Sales Assistant"


def test_bot_from_a_workspace_file_answers_and_is_exported_without_its_secret(
    teams, agent, model, tmp_path, monkeypatch
):
    monkeypatch.setenv("TEAMS_CLIENT_SECRET", f"{SECRET}\n")
    file, exported = tmp_path / "workspace.yaml", StringIO()
    file.write_text(WORKSPACE)
    call_command("apply", file)
    call_command("export", "acme", stdout=exported)
    [bot] = yaml.safe_load(exported.getvalue())["triggers"]
    assert bot.items() >= (IDS | {"kind": "teams"}).items() and SECRET not in exported.getvalue()
    file.write_text(exported.getvalue())
    call_command("apply", file)
    teams.path = "/teams/acme/sales-bot/messages"
    model.script(say("Hi."))
    teams.say("visitor", "Hello")
    assert teams.texts() == ["<p>Hi.</p>"]
