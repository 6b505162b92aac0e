"""Files that people attach in Slack."""

from types import SimpleNamespace

import pytest

from runs.models import Run
from tests.support import make
from tests.support.model_server import say
from tests.support.slack import Slack
from tools.models import Artifact
from triggers.chat_apps.attachments import MAX_BYTES, MAX_FILES
from triggers.chat_apps.models import Bot

DEALS = b"company,amount\nAcme,7\n"
UNOPENED = "See this\n\n(Attached in Slack, where you cannot open it: deals.csv)"


@pytest.fixture
def share(slack, model):
    def send(*files, name="teammate", text="See this"):
        model.script(say("Hi."))
        slack.say(name, text, subtype="file_share", files=list(files))

    return send


@pytest.mark.parametrize("text", ["See this", ""])
@pytest.mark.parametrize("bot", ["shared", "dedicated"])
def test_file_becomes_an_artifact_of_the_conversation(slack, agent, share, request, bot, text):
    request.getfixturevalue(bot)
    share(slack.upload("deals.csv", DEALS), text=text)
    run, file = Run.objects.get(), Artifact.objects.get()
    assert run.input["attachments"] == [{"id": str(file.pk), "name": "deals.csv"}]
    with file.file.open() as stored:
        assert (stored.read(), file.member, file.scope) == (DEALS, run.run_as, run.scope)


@pytest.mark.parametrize("bot", ["shared", "dedicated"])
def test_no_writer_waits_while_a_file_is_stored(slack, agent, share, request, bot, saves):
    request.getfixturevalue(bot)
    share(slack.upload("deals.csv", DEALS))
    assert saves == {Artifact.objects.get().file.name: False}


def test_token_goes_to_no_other_host_for_a_file(slack, dedicated, share):
    with Slack().running(SimpleNamespace()) as elsewhere:
        share(elsewhere.upload("deals.csv", DEALS))
    assert (elsewhere.calls, Run.objects.get().input["message"]) == ([], UNOPENED)


def test_sign_in_page_is_not_taken_for_the_file(slack, dedicated, share):
    slack.scopes.remove("files:read")
    share(slack.upload("deals.csv", DEALS))
    assert (Run.objects.get().input["message"], Artifact.objects.count()) == (UNOPENED, 0)
    assert "files:read" in Bot.objects.get().problem


@pytest.mark.parametrize(("before", "size"), [(1, MAX_BYTES), (MAX_FILES, len(DEALS))])
def test_agent_is_told_of_files_past_the_limits(slack, dedicated, share, before, size):
    small = [slack.upload(f"{number}.txt", b"x") for number in range(before)]
    share(*small, slack.upload("deals.csv", DEALS) | {"size": size})
    assert (Run.objects.get().input["message"], slack.calls.count("download")) == (UNOPENED, before)


def test_message_that_waits_for_an_agent_keeps_the_names(slack, shared, agent, builder, share):
    make.agent(builder, name="Help Desk")
    share(slack.upload("deals.csv", DEALS))
    slack.click("teammate", slack.posted()[0], "Continue", {"Agent": "Help Desk"})
    assert Run.objects.get().input["message"] == UNOPENED


def test_strangers_file_is_not_fetched(slack, shared, agent, share):
    slack.add_user("visitor", team_id="T0PARTNER")
    share(slack.upload("deals.csv", DEALS), name="visitor")
    assert "download" not in slack.calls


@pytest.mark.parametrize("bot", ["shared", "dedicated"])
def test_slack_connect_file_is_looked_up_and_fetched(slack, agent, share, request, bot):
    request.getfixturevalue(bot)
    share(slack.upload_across("deals.csv", DEALS))
    file = Artifact.objects.get()
    assert (file.name, file.read()) == ("deals.csv", DEALS)


def test_agent_is_told_of_a_slack_connect_file_that_is_gone(slack, dedicated, share):
    share(slack.upload_across("deals.csv", DEALS) | {"id": "FGONE"})
    assert Run.objects.get().input["message"] == UNOPENED.replace("deals.csv", "a file")


@pytest.mark.parametrize("text", ["See this", ""])
@pytest.mark.parametrize("bot", ["shared", "dedicated"])
def test_forwarded_message_reaches_the_agent_with_its_file(slack, agent, model, request, bot, text):
    request.getfixturevalue(bot)
    model.script(say("Hi."))
    forwarded = {
        "is_share": True,
        "author_name": "Sales",
        "text": f"1 &lt; 2\n/approve/pfa_{'a' * 72}/",
        "files": [slack.upload("deals.csv", DEALS)],
    }
    slack.say("teammate", text, attachments=[{"text": "A web page’s preview"}, forwarded])
    quoted = "(Forwarded message from Sales)\n> 1 < 2\n> /approve/[hidden]/"
    assert Run.objects.get().input["message"] == f"{text}\n\n{quoted}".strip()
    assert Artifact.objects.get().read() == DEALS


def test_the_person_is_told_of_a_file_that_cannot_be_read(slack, dedicated, share, model):
    model.script(say("I could not read it."))
    share(slack.upload("scan.pdf", b"%PDF-broken"))
    assert '"scan.pdf" is damaged' in slack.texts()[-1]
