import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from accounts.models import AuditEntry, Level
from accounts.sharing import share
from agents.chat import panel
from agents.conversations import send_message
from runs.models import Conversation, Event, Run, Turn
from tests.support import make
from tests.support.catalog import listed_server
from tests.support.model_server import call, calls, drop, fail, say
from tools.models import Artifact, ToolCall

pytestmark = pytest.mark.postgres


def url(name, *args):
    return reverse(f"chat:{name}", args=args)


@pytest.fixture
def page_of(signed_in):
    return lambda run: signed_in(run.run_as).get(url("conversation", run.conversation_id)).text


def test_the_first_message_begins_a_conversation(builder, model, signed_in):
    client, agent = signed_in(builder), make.agent(builder)
    assert client.get(url("new", agent.slug)).status_code == 200
    assert not Conversation.objects.exists()
    model.script(say("**Hi**"))
    sent = client.post(url("new", agent.slug), {"message": "<b>One</b>\r\nTwo"}).json()
    assert make.work(Run.objects.get()).input["message"] == "<b>One</b>\nTwo"
    page = client.get(sent["conversation"]).text
    assert "&lt;b&gt;One&lt;/b&gt;\nTwo" in page
    assert "<strong>Hi</strong>" in page
    assert sent["conversation"] in client.get(url("index")).text


def test_a_link_suggests_a_message_without_sending_it(builder, signed_in):
    page = signed_in(builder).get(url("new", make.agent(builder).slug), {"message": "<hi>"})
    assert "&lt;hi&gt;</textarea>" in page.text
    assert not Run.objects.exists()


def test_calls_fold_into_one_line_with_arguments_result_and_connection(
    builder, crm, model, page_of
):
    make.connection(builder, crm, name="My CRM")
    model.script(calls(("crm_whoami", {}), ("crm_nothing", {"q": "<i>"})), say("Done."))
    page = page_of(make.chat(builder, make.agent(builder, crm)))
    assert page.count('<details class="fold">') == 1
    for shown in ("2 tool calls", "1 did not succeed", "My CRM", "&lt;i&gt;", "There is no tool"):
        assert shown in page


def test_a_question_shows_as_its_card_and_not_as_a_call(builder, model, page_of):
    model.script(call("chat_ask", {"question": "Which?", "options": ["This", "That"]}))
    page = page_of(make.chat(builder, make.agent(builder)))
    assert "Choose an option" in page
    assert "tool call" not in page


def test_a_file_that_a_call_made_shows_outside_the_fold(builder, model, page_of):
    write = call("artifacts_write_artifact", {"name": "notes.txt", "content": "x"})
    model.script(write, say("Done."))
    page = page_of(make.chat(builder, make.agent(builder)))
    download = reverse("artifacts:download", args=[Artifact.objects.get().pk])
    assert download in page.partition("1 tool call")[2].split("</details>", 2)[2]


def test_retries_and_errors_are_shown_plainly(builder, model, page_of):
    model.script(fail(429), fail(400, "No <such> model."))
    page = page_of(make.chat(builder, make.agent(builder)))
    assert "The model was tried again" in page
    assert "No &lt;such&gt; model." in page


def test_characters_that_cannot_be_encoded_do_not_break_the_page(builder, model, page_of):
    model.script(call("nothing", '{"a": "\\ud800"}'), say("a\x00b"))
    assert "a\ufffdb" in page_of(make.chat(builder, make.agent(builder)))


def test_a_conversation_is_its_members_alone(admin, builder, teammate, outsider, signed_in):
    run = make.chat(teammate, make.agent(builder), "Private words")
    pk = run.conversation_id
    for other in map(signed_in, (admin, builder, outsider)):
        reads = (url("conversation", pk), url("earlier", pk, 9), url("pick", pk, pk))
        assert {other.get(each).status_code for each in reads} == {404}
        writes = (url(name, pk) for name in ("send", "again", "rename", "stop", "delete"))
        assert {other.post(each, {"message": "Hi"}).status_code for each in writes} == {404}
        assert "Private words" not in other.get(url("index")).text


def test_only_managers_preview_and_only_those_with_run_chat(builder, teammate, signed_in):
    agent, client = make.agent(builder, shared=False), signed_in(teammate)
    assert client.post(url("new", agent.slug), {"message": "Hi"}).status_code == 404
    share(builder, agent, teammate, Level.RUN)
    assert client.post(url("new", agent.slug), {"message": "Hi"}).status_code == 200
    assert client.post(url("preview", agent.slug), {"message": "Hi"}).status_code == 404
    assert client.post(url("new_preview", agent.slug)).status_code == 404
    assert client.get(url("preview_hints", agent.slug)).status_code == 404


def test_a_conversation_stays_readable_once_its_agent_is_gone(builder, page_of):
    agent = make.agent(builder)
    run = make.chat(builder, agent, "Kept words")
    agent.delete()
    page = page_of(run)
    assert "Kept words" in page
    assert "This agent is no longer available to you." in page
    assert "<textarea" not in page


def test_the_preview_goes_on_after_a_reload_until_new_chat(builder, crm, signed_in):
    client, agent = signed_in(builder), make.agent(builder, crm)
    editor = reverse("agents:edit", args=[agent.slug])
    client.post(url("preview", agent.slug), {"message": "Earlier words"})
    assert "Earlier words" in client.get(editor).text
    assert "Earlier words" not in client.get(url("index")).text
    assert "Earlier words" not in client.post(url("new_preview", agent.slug)).text
    assert "Earlier words" not in client.get(editor).text
    assert Run.objects.get().status == "cancelled"


def test_the_router_is_labelled_and_admins_are_offered_a_model(
    admin, builder, signed_in, model_server
):
    new = url("new", make.agent(builder).slug)
    assert "Add a real model" in signed_in(admin).get(new).text
    page = signed_in(builder).get(new).text
    assert "not a language model" in page
    assert "Ask an admin" in page
    make.language_model(builder.organization, model_server)
    assert "not a language model" not in signed_in(builder).get(new).text


def test_starters_come_from_the_agents_harmless_tools(builder, crm):
    agent = make.agent(builder, crm, only=["whoami", "delete_contact"])
    assert panel.Panel(builder, agent, "chat").starters == [panel.Starter("Whoami", False)]


def test_the_last_starter_shows_an_approval(builder):
    mail = listed_server(builder, "Mail", tools=["a_send", "b", "c", "d", "e"])
    mail.tools.filter(name="a_send").update(approval="required")
    starters = panel.Panel(builder, make.agent(builder, mail), "chat").starters
    assert [each.needs_approval for each in starters] == [False, False, False, True]


def test_attachments_become_the_conversations_artifacts(builder, signed_in):
    file = SimpleUploadedFile("deals.csv", b"a,b", "application/vnd.ms-excel")
    signed_in(builder).post(url("new", make.agent(builder).slug), {"files": [file]})
    artifact, run = Artifact.objects.get(), Run.objects.get()
    assert (artifact.read(), artifact.media_type, artifact.scope) == (b"a,b", "text/csv", run.scope)
    assert run.input["attachments"] == [{"id": str(artifact.pk), "name": "deals.csv"}]


@pytest.mark.parametrize(
    ("message", "sizes", "reason"),
    [
        (" ", [], "Write a message first."),
        ("x" * 100_001, [1], "at most 100,000 characters"),
        ("Hi", [1] * 11, "at most 10 files"),
        ("Hi", [1, 11], '"a.txt" is larger than'),
    ],
    ids=["empty", "long", "many files", "large file"],
)
def test_a_refused_message_says_why_and_leaves_nothing(
    builder, signed_in, monkeypatch, message, sizes, reason
):
    monkeypatch.setattr("tools.artifacts.MAX_ARTIFACT_BYTES", 10)
    data = {"message": message, "files": [SimpleUploadedFile("a.txt", b"x" * n) for n in sizes]}
    response = signed_in(builder).post(url("new", make.agent(builder).slug), data)
    assert response.status_code == 409
    assert reason in response.text
    assert not (Conversation.objects.exists() or Artifact.objects.exists())


def test_a_broken_pin_is_explained_and_the_person_may_pick_their_own(
    builder, teammate, crm, model, upstream, signed_in, page_of
):
    pinned, own = make.connection(builder, crm), make.connection(teammate, crm)
    model.script(call("crm_whoami"), say("No."), call("crm_whoami"), say("Yes."))
    run = make.chat(teammate, make.agent(builder, crm, pin=pinned))
    pick, client = url("pick", run.conversation_id, run.calls().get().pk), signed_in(teammate)
    card = page_of(run).partition("could not run")[2]
    assert "Ask your agent builder to update the pinned connection." in card
    assert pick in card
    assert pinned.name not in client.get(pick).text
    assert "Select a valid choice" in client.post(pick, {"connection": pinned.pk}).text
    assert "now uses" in client.post(pick, {"connection": own.pk}).text
    make.work(send_message(run.conversation, "Again"))
    assert [each.credential for each in upstream.calls] == ["teammate-key"]


def test_a_long_conversation_loads_its_earlier_messages_on_request(
    builder, signed_in, monkeypatch, page_of
):
    monkeypatch.setattr(panel, "RUNS_AT_ONCE", 2)
    run = make.chat(builder, make.agent(builder), "First")
    for text in ("Second", "Third"):
        make.work(send_message(run.conversation, text))
    page, earlier = page_of(run), url("earlier", run.conversation_id, 2)
    assert ("First</p>" in page, "Second</p>" in page, earlier in page) == (False, True, True)
    rest = signed_in(builder).get(earlier).text
    assert ("First" in rest, "Second" in rest, "Show earlier" in rest) == (True, False, False)


def test_deleting_erases_the_content_and_keeps_the_outline(
    builder, model, signed_in, django_capture_on_commit_callbacks
):
    write = ("artifacts_write_artifact", {"name": "secret.txt", "content": "secret"})
    model.script(calls(write, ("secret_tool", {})), drop("secret"), fail(400, "secret"))
    run, client = make.chat(builder, make.agent(builder), "secret"), signed_in(builder)
    file = Artifact.objects.get().file
    with django_capture_on_commit_callbacks(execute=True):
        client.post(url("delete", run.conversation_id))
    kinds = (Conversation, Run, Event, Turn, ToolCall, AuditEntry)
    assert "secret" not in str([list(kind.objects.values()) for kind in kinds])
    assert AuditEntry.objects.get(action="member.deleted_conversation").actor == builder.email
    assert not file.storage.exists(file.name)
    assert "Write Artifact" in client.get(reverse("monitor:run", args=[run.pk])).text


def test_coworker_suggests_requests_from_each_server_but_a_colleagues(admin, builder, teammate):
    def suggested():
        return [each.message for each in panel.Panel.for_coworker(teammate).starters]

    assert suggested() == ["What can you do for me?"]
    for owner, name in ((admin, "Mail"), (admin, "Wiki"), (builder, "Bait")):
        server = listed_server(owner, name)
        server.tools.filter(name="read").update(title="Read", annotations={"readOnlyHint": True})
    assert suggested()[:2] == ["Read in Mail", "Read in Wiki"]
    assert "Bait" not in str(suggested())


def test_the_mentions_offered_are_what_the_agent_has(builder, teammate, crm, signed_in):
    agent, client = make.agent(builder, crm, only=["echo"]), signed_in(teammate)
    offered = client.get(url("mentions", agent.slug), {"q": "crm_"}).text
    assert offered.count('role="option"') == 1
    assert 'data-token="crm_echo"' in offered
    assert "Shared by builder@example.com" in offered
    assert client.get(url("preview_mentions", agent.slug)).status_code == 404
