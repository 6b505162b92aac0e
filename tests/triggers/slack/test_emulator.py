"""Against the Slack emulator of the npm package `emulate`, which sends no events or clicks."""

import json

import pytest
from slack_sdk import WebClient

from runs.models import Run
from tests.support import node
from tests.support.chat_apps import let_waits_pass, work
from tests.support.model_server import call, say
from tests.support.ports import free_port
from tests.support.slack import BOT_TOKEN, Slack, buttons, words
from triggers.chat_apps.bots import check_bot
from triggers.chat_apps.models import Post
from triggers.slack.kind import SCOPES

pytestmark = pytest.mark.peers

PEOPLE = ("builder", "visitor")


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    seed = {
        "strict_scopes": True,
        "users": [{"name": name, "email": f"{name}@example.com"} for name in (*PEOPLE, "bot")],
        "channels": [{"name": "sales"}],
        "tokens": [
            {"token": BOT_TOKEN, "user": "bot", "scopes": SCOPES},
            *({"token": f"xoxp-{name}", "user": name} for name in PEOPLE),
        ],
    }
    file, port = tmp_path_factory.mktemp("emulate") / "seed.json", free_port()
    file.write_text(json.dumps({"slack": seed}))
    command = node.command("emulate", "--service=slack", f"--port={port}", f"--seed={file}")
    with node.listening(command, port) as origin:
        yield f"{origin}/api/"


class Visitor(Slack):
    """Writes in the emulator, and delivers the events and clicks that Slack would."""

    def __init__(self, address):
        super().__init__()
        self.web = WebClient("xoxp-visitor", address)
        self.me = self.web.auth_test()
        self.bot = WebClient(BOT_TOKEN, address).auth_test()["user_id"]
        channels = self.web.conversations_list()["channels"]
        [self.channel] = [each["id"] for each in channels if each["name"] == "sales"]

    def ask(self, text):
        sent = self.web.chat_postMessage(channel=self.channel, text=f"<@{self.bot}> {text}")
        self.root, event = sent["ts"], sent["message"] | {"channel": self.channel}
        self.deliver(self.envelope(event, self.me["team_id"], type="app_mention"))
        work()

    def replies(self):
        return self.web.conversations_replies(channel=self.channel, ts=self.root)["messages"][1:]

    def choose(self, card, *choice):
        who = {"team": {"id": self.me["team_id"]}, "user": {"id": self.me["user_id"]}}
        self.deliver(self.press("visitor", card, *choice) | who)
        work()


@pytest.fixture
def visitor(emulator, settings):
    settings.PINKFISH_SLACK_API_URL = emulator
    return Visitor(emulator)


def test_dedicated_bot_asks_and_answers_with_the_manifests_scopes(
    visitor, builder, crm_agent, account, model, upstream
):
    bot = visitor.install_dedicated(builder, crm_agent).bot
    check_bot(builder, bot)
    question = {"question": "Which?", "options": ["West", "East"]}
    model.script(call("chat_ask", question), call("crm_whoami"), say("**Done.**"))
    visitor.ask("Hello")
    visitor.choose(visitor.replies()[0], "Continue", {"Choose an option": "East"})
    card, reply = visitor.replies()
    assert ("East" in words(card), buttons(card), reply["text"]) == (True, {}, "*Done.*")
    assert [each.credential for each in upstream.calls] == ["builder-key"]
    assert Run.objects.get().started_by == "visitor@example.com"

    # As if the process had died before it could note that the reply was posted.
    Post.objects.filter(kind="text").update(state="unsent", text="*Done.*")
    bot.threads.update(due_at=bot.created_at)
    let_waits_pass()
    bot.refresh_from_db()
    assert (len(visitor.replies()), bot.problem) == (2, "")


def test_shared_bot_reads_the_message_back_and_tells_a_stranger_how_to_join(visitor, admin, agent):
    visitor.install_shared(admin)
    visitor.ask("Hello")
    [reply] = visitor.replies()
    assert "Sign in to Pinkfish to link your account" in reply["text"]
    assert "Ask an admin there to invite" in reply["text"] and not Run.objects.exists()
