import json

import pytest
from django.core.management import call_command

from accounts.models import AuditEntry
from tests.support.model_server import say
from tests.support.slack import BOT_TOKEN, SECRETS, SIGNING_SECRET, TEAM, USER_TOKEN
from triggers.chat_apps.models import Bot

PAGE = "/admin/chat-apps/slack/"
WORKSPACE = """
organization: {slug: acme, name: Acme}
triggers:
  - slug: sales-bot
    kind: slack
    creator: builder@example.com
    agent: sales-assistant
    signing_secret_env: SLACK_SIGNING_SECRET
    bot_token_env: SLACK_BOT_TOKEN
"""


def test_admin_gets_the_manifests_before_there_is_a_bot(signed_in, admin, settings):
    page = signed_in(admin).get(PAGE)
    over_http, over_socket = (json.loads(m["text"])["settings"] for m in page.context["manifests"])
    address = f"{settings.PINKFISH_URL}/slack/acme/events"
    assert over_http["event_subscriptions"]["request_url"] == address
    assert over_http["interactivity"]["request_url"] == address
    assert over_socket["socket_mode_enabled"] and "request_url" not in str(over_socket)


def test_installing_ties_the_bot_to_its_workspace_and_shows_no_secret(slack, signed_in, admin):
    client = signed_in(admin)
    page = client.post(PAGE, SECRETS | {"bot_token": f"{BOT_TOKEN}\n"}, follow=True)
    assert "The bot is connected to “Acme”." in page.text
    client.post(PAGE, {"initiator_only": "on"})
    bot = Bot.objects.get()
    assert (bot.workspace, bot.secrets()) == (TEAM, SECRETS)
    assert bot.settings == {"initiator_only": True, "others_unasked": False}
    kept = f"{page.text} {list(Bot.objects.values())} {list(AuditEntry.objects.values())}"
    assert BOT_TOKEN not in kept and SIGNING_SECRET not in kept
    assert AuditEntry.objects.filter(action="bot.installed").exists()


def test_bot_that_could_hear_nothing_is_not_saved(slack, signed_in, admin):
    page = signed_in(admin).post(PAGE, {"bot_token": BOT_TOKEN})
    assert "Enter the signing secret or" in page.text and not Bot.objects.exists()


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ("bot_token", "Slack answered “invalid_auth”. Copy the token again."),
        ("app_token", "Slack answered “invalid_auth”."),
        ("scope", "The app lacks users:read.email."),
        ("address", "PINKFISH_OUTBOUND_ALLOW"),
    ],
)
def test_connection_test_names_the_fault(slack, signed_in, admin, settings, fault, told):
    if fault == "scope":
        slack.scopes.remove("users:read.email")
    elif fault == "address":
        settings.PINKFISH_OUTBOUND_ALLOW = []
    assert told in signed_in(admin).post(PAGE, SECRETS | {fault: "wrong"}, follow=True).text


def test_a_persons_token_does_not_make_a_bot(slack, signed_in, admin):
    page = signed_in(admin).post(PAGE, SECRETS | {"bot_token": USER_TOKEN}, follow=True)
    assert "That is a person’s token." in page.text and not Bot.objects.get().workspace


def test_only_its_own_admins_switch_or_remove_a_shared_bot(
    shared, signed_in, admin, teammate, outsider
):
    for action in ("off", "remove"):
        assert signed_in(teammate).post(f"{PAGE}{action}/").status_code == 403
        assert signed_in(outsider).post(f"{PAGE}{action}/").status_code == 404
    signed_in(admin).post(f"{PAGE}off/")
    assert not Bot.objects.get().is_on
    signed_in(admin).post(f"{PAGE}remove/")
    assert not Bot.objects.exists()


def test_owner_finds_the_manifest_and_the_test_on_the_triggers_page(dedicated, signed_in, builder):
    page = signed_in(builder).post("/triggers/sales-bot/test-bot/", follow=True)
    assert "The bot is connected to “Acme”." in page.text
    assert "/slack/acme/sales-bot/events" in page.text


def test_owner_gets_the_manifest_before_there_are_tokens_to_enter(agent, signed_in, builder):
    new = f"/triggers/new/slack/?agent={agent.slug}"
    signed_in(builder).post(new, {"name": "Sales bot"})
    assert "Copy manifest" in signed_in(builder).get("/triggers/sales-bot/").text


def test_dedicated_bot_from_a_workspace_file_answers(slack, agent, model, tmp_path, monkeypatch):
    monkeypatch.setenv("SLACK_SIGNING_SECRET", SIGNING_SECRET)
    monkeypatch.setenv("SLACK_BOT_TOKEN", f"{BOT_TOKEN}\n")
    (tmp_path / "workspace.yaml").write_text(WORKSPACE)
    call_command("apply", tmp_path / "workspace.yaml")
    slack.path = "/slack/acme/sales-bot/events"
    model.script(say("Hi."))
    slack.mention("visitor", "Hello")
    assert slack.texts() == ["Hi."]
