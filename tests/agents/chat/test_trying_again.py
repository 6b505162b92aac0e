import pytest
import yaml
from django.urls import reverse

from accounts.audit import OPERATOR
from agents.conversations import send_again, send_message, send_with_files, start_conversation
from agents.coworker import change_coworker, coworker_of
from agents.llm.actions import delete_language_model
from agents.models import Agent, LanguageModel
from approvals.pauses import allow_for_chat, approve, reject
from core.errors import Refused
from core.web.uploads import File
from pinkfish.workspace.apply import apply_workspace
from pinkfish.workspace.document import export_workspace, parse_workspace
from runs.models import Run
from tests.support import make, workflows
from tests.support.model_server import call, calls, say
from tools.models import ToolCall
from tools.servers.sync import sync_server

LEAD = ("crm_create_lead", {"company": "Acme"})
OTHER_LEAD = ("crm_create_lead", {"company": "Globex"})


@pytest.fixture
def account(builder, crm):
    return make.connection(builder, crm)


def again(run, text=None, **options):
    return make.work(send_again(run.conversation, run.position, text, **options))


def follow_up(run, text="More", **fields):
    return make.work(send_message(run.conversation, text, **fields))


def why(run):
    assert run.status == "waiting"
    return run.pauses().last().details["why"]


def page_of(client, run):
    return client.get(reverse("chat:conversation", args=[run.conversation_id])).text


@pytest.mark.postgres
def test_an_edit_replaces_what_follows_for_the_model_and_the_page(builder, model, signed_in):
    model.script(say("Reply 1"), say("Reply 2"), say("Reply 3"), say("Reply 4"), say("Reply 5"))
    first = make.chat(builder, make.agent(builder), "One")
    second = follow_up(first, "Two")
    follow_up(second, "Three")
    follow_up(again(second, "Deux", last_seen=3), "Trois")
    said = [turn.text for turn in model.requests[-1].turns]
    assert said == ["One", "Reply 1", "Deux", "Reply 4", "Trois"]
    client = signed_in(builder)
    page = page_of(client, first)
    assert [f"Reply {n}" in page for n in range(1, 6)] == [True, False, False, True, True]
    assert "2 earlier attempts" in page
    on_record = client.get(reverse("monitor:run", args=[second.pk])).text
    assert "Reply 2" in on_record
    assert "A later attempt has replaced this run" in on_record


def test_attachments_stay_and_a_title_follows_its_message_until_it_is_renamed(builder, signed_in):
    conversation = start_conversation(builder, make.agent(builder), "chat")
    first = send_with_files(conversation, "Raed this", [File("notes.txt", b"Hello", "text/plain")])
    edited = send_again(conversation, 1, "Read this")
    assert edited.input == {"message": "Read this", "attachments": first.input["attachments"]}
    assert conversation.title == "Read this"
    signed_in(builder).post(reverse("chat:rename", args=[conversation.pk]), {"title": " Notes "})
    send_again(conversation, edited.position, "Read it")
    assert conversation.title == "Notes"


def test_a_stale_tab_or_a_blank_edit_replaces_nothing(builder):
    conversation = start_conversation(builder, make.agent(builder), "chat")
    for text in ("One", "Two"):
        send_message(conversation, text)
    with pytest.raises(Refused, match="gone on meanwhile"):
        send_again(conversation, 1)
    with pytest.raises(Refused, match="Write a message"):
        send_again(conversation, 2, " ")
    assert Run.objects.current().unfinished().count() == 2
    send_again(conversation, 2)
    with pytest.raises(Refused, match="already been replaced"):
        send_again(conversation, 2)
    statuses = Run.objects.order_by("position").values_list("status", flat=True)
    assert list(statuses) == ["queued", "cancelled", "queued"]


def test_editing_withdraws_a_card_and_a_call_that_never_ran_is_no_repeat(
    builder, crm, account, model
):
    delete = call("crm_delete_contact", {"id": "1"})
    model.script(delete, delete)
    waiting = make.chat(builder, make.agent(builder, crm))
    assert why(again(waiting, "Please")) == ""
    assert waiting.pauses().get().status == "REJECTED"


@pytest.mark.postgres
@pytest.mark.parametrize(("outcome", "words"), [("succeeded", "has"), ("unknown", "may")])
def test_trying_again_asks_before_it_repeats_a_write(
    builder, crm, account, model, upstream, signed_in, outcome, words
):
    model.script(call(*LEAD), say("Done."), calls(("crm_whoami", {}), OTHER_LEAD), say("Left."))
    first = make.chat(builder, make.agent(builder, crm))
    ToolCall.objects.update(status=outcome)
    second = again(first)
    assert f"attempt at this request {words} already" in why(second)
    assert '{"company": "Acme"}' in why(second)
    assert "1 change not undone" in page_of(signed_in(builder), second)
    reject(builder, second.pauses().get())
    make.work(second)
    assert [each.tool for each in upstream.calls] == ["create_lead", "whoami"]


def test_it_asks_over_later_attempts_and_messages_until_the_write_is_approved(
    builder, crm, account, model
):
    model.script(call(*LEAD), say("Done."), say("Hm."), say("Shall I?"), call(*LEAD), say("Done."))
    later = follow_up(again(again(make.chat(builder, make.agent(builder, crm)))), "Yes")
    assert "the same arguments" in why(later)
    approve(builder, later.pauses().get())
    make.work(later)
    model.script(call(*OTHER_LEAD), say("Done."))
    assert follow_up(later).status == "succeeded"


def test_it_asks_after_a_call_that_was_not_recorded_as_a_write(builder, crm, account, model):
    model.script(call(*LEAD), say("Done."), call(*LEAD))
    first = make.chat(builder, make.agent(builder, crm))
    ToolCall.objects.update(writes=False)
    assert "the same arguments" in why(again(first))


def test_a_tool_that_was_allowed_for_the_chat_asks_too(builder, crm, account, model, upstream):
    upstream.add_tool("send", annotations=None)
    sync_server(crm, account)
    model.script(call("crm_send"), say("Sent."), call("crm_send"))
    first = make.chat(builder, make.agent(builder, crm))
    allow_for_chat(builder, first.pauses().get())
    assert "already done this" in why(again(make.work(first)))
    assert len(upstream.calls) == 1


@pytest.mark.parametrize("through", ["script", "agent", "workflow"])
def test_it_holds_for_a_write_within_another_call(builder, crm, account, model, upstream, through):
    if through == "script":
        inner = "service:code-execution"
        code = 'call_tool("crm_create_lead", {"company": "Acme"})'
        steps = [call("code-execution_execute", {"code": code})]
    elif through == "agent":
        inner = make.agent(builder, crm, name="Inner")
        steps = [call("agent_inner", {"message": "Go"}), call(*LEAD), say("Done.")]
    else:
        inner = workflows.workflow(builder, workflows.LEAD, inputs=workflows.COMPANY)
        steps = [call("workflow_new-lead", {"company": "Acme"})]
    model.script(*steps, say("Done."), *steps)
    assert "the same arguments" in why(again(make.chat(builder, make.agent(builder, crm, inner))))
    assert len(upstream.calls) == 1


def test_a_file_for_the_chat_is_made_again_unasked(builder, model):
    write = call("artifacts_write_artifact", {"name": "notes.txt", "content": "x"})
    model.script(write, say("Done."), write, say("Done."))
    assert again(make.chat(builder, make.agent(builder))).status == "succeeded"


@pytest.mark.parametrize("has_written", [True, False])
def test_an_agent_asks_before_it_starts_anew_a_workflow_that_failed_after_a_write(
    builder, account, model, upstream, has_written
):
    steps = [workflows.LEAD, {"id": "end", "tool": "crm_fail"}][:: 1 if has_written else -1]
    flow = workflows.workflow(builder, *steps, inputs=workflows.COMPANY)
    start = call("workflow_new-lead", {"company": "Acme"})
    model.script(start, start, say("It failed."))
    run = make.chat(builder, make.agent(builder, flow))
    if has_written:
        assert "broke off after it had made changes with “CRM: create_lead”" in why(run)
        assert [each.tool for each in upstream.calls] == ["create_lead", "fail"]
    else:
        assert run.status == "succeeded"


def test_so_does_a_script_until_one_has_gone_through(builder, crm, account, model):
    code = 'call_tool("crm_create_lead", {"company": "Acme"})'
    broken, mended, other = (
        call("code-execution_execute", {"code": each}) for each in (f"{code}\n1 / 0", code, "1")
    )
    model.script(broken, mended, other, say("Done."))
    run = make.chat(builder, make.agent(builder, crm, "service:code-execution"))
    assert "broke off after it had made changes" in why(run)
    approve(builder, run.pauses().get())
    assert make.work(run).output == "Done."


@pytest.fixture
def other_model(organization, model):
    default = LanguageModel.objects.get()
    return LanguageModel.objects.create(
        organization=organization,
        slug="other",
        name="Other",
        provider="anthropic",
        model="other",
        base_url=model.url_for("anthropic"),
        sealed_api_key=default.sealed_api_key,
    )


def test_a_chosen_model_gets_the_history_of_another_provider_and_stays_chosen(
    builder, crm, account, model, other_model, signed_in
):
    model.script(call("crm_whoami"), say("One."), say("Two."), say("Three."))
    first, client = make.chat(builder, make.agent(builder, crm)), signed_in(builder)
    send = reverse("chat:send", args=[first.conversation_id])
    client.post(send, {"message": "And?", "model": other_model.pk})
    assert follow_up(first).output == "Three."
    assert [each.body["model"] for each in model.requests] == ["stand-in"] * 2 + ["other"] * 2
    assert model.requests[-1].tool_results == ["builder"]
    assert f'value="{other_model.pk}" selected' in page_of(client, first)


def test_a_deleted_model_is_an_error_until_another_is_chosen(
    builder, model, other_model, signed_in
):
    conversation = start_conversation(builder, make.agent(builder), "chat")
    run = send_message(conversation, "Hello", chosen_model=other_model.pk)
    other_model.delete()
    assert "has been deleted" in make.work(run).error
    assert "selected>Deleted model" in page_of(signed_in(builder), run)
    with pytest.raises(Refused, match="has been deleted"):
        follow_up(run)
    assert not model.requests
    model.script(say("Hi."))
    assert again(run, chosen_model=None).output == "Hi."


def test_an_agent_whose_model_was_deleted_fails_and_never_takes_the_default(
    builder, model, other_model, signed_in
):
    agent, client = make.agent(builder, model=other_model), signed_in(builder)
    change_coworker(
        OPERATOR, builder.organization_id, enabled=True, instructions="", model=other_model
    )
    delete_language_model(OPERATOR, other_model)
    apply_workspace(parse_workspace(yaml.safe_load(export_workspace(builder.organization))))
    editor = f"/agents/{agent.slug}/"
    client.post(f"{editor}duplicate/", {"name": "Copy"})
    copy = Agent.objects.get(slug="copy")
    runs = [make.chat(builder, each) for each in (agent, coworker_of(builder.organization_id))]
    for run in (*runs, make.chat(builder, copy, surface="preview")):
        assert "model has been deleted" in run.error
    assert not model.requests
    assert "Deleted model" in page_of(client, runs[0])
    for path in (editor, f"{editor}versions/1/", "/agents/copy/publish/"):
        assert "Deleted model" in client.get(path).text


def test_nobody_overrides_a_builders_model_or_chooses_another_organizations(
    builder, outsider, model, other_model, signed_in
):
    fixed = make.agent(builder, model=LanguageModel.objects.get(slug="default"))
    foreign = make.language_model(outsider.organization, model)
    client = signed_in(builder)
    assert "<select" not in client.get(reverse("chat:new", args=[fixed.slug])).text
    free = make.agent(builder, name="Free")
    for agent, chosen in ((fixed, other_model.pk), (free, foreign.pk), (free, "nonsense")):
        client.post(reverse("chat:new", args=[agent.slug]), {"message": "Hi", "model": chosen})
    assert not Run.objects.exists()
