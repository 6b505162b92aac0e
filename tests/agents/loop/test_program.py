import pytest

from accounts.sharing import unshare
from agents.conversations import send_message, start_conversation, stop_conversation
from agents.costs.budgets import set_budget
from agents.models import Agent, DailyUsage, LanguageModel
from agents.versions import publish_draft
from approvals.pauses import answer, approve
from core.errors import Refused
from runs.supervisor import RunSupervisor
from tests.support import make
from tests.support.model_server import Hold, call, drop, fail, say
from tests.support.upstream import Upstream
from tests.support.waiting import wait_for_status, wait_until
from tools.models import ServerTool


@pytest.fixture
def agent(builder, crm):
    make.connection(builder, crm)
    return make.agent(builder, crm, instructions="Be brief.")


def streamed(run):
    text = ""
    for event in run.events.filter(kind__in=["text", "restart"]):
        text = text + event.data["text"] if event.kind == "text" else ""
    return text


def test_the_agent_calls_a_tool_with_the_runners_connection(builder, agent, model, upstream):
    model.script(call("crm_whoami", {}), say("You are the builder."))
    run = make.chat(builder, agent)
    assert (run.status, run.output, streamed(run)) == ("succeeded", *["You are the builder."] * 2)
    assert [each.credential for each in upstream.calls] == ["builder-key"]
    assert model.requests[0].instructions.endswith("\n\nBe brief.")
    assert run.input_tokens + run.output_tokens == DailyUsage.objects.get().tokens > 0
    assert [event.number for event in run.events.all()] == list(range(1, run.event_count + 1))


def test_with_no_connection_the_same_run_goes_on_once_the_person_connects(
    teammate, agent, crm, model
):
    model.script(call("crm_whoami", {}), say("Done."))
    run = make.chat(teammate, agent)
    assert (run.status, run.pauses().get().title) == ("waiting", "Connection Required")
    make.connection(teammate, crm)
    assert make.work(run).status == "succeeded"
    assert "teammate" in model.requests[-1].tool_results[0]


def test_with_several_connections_the_pick_holds_for_that_conversation(
    builder, agent, crm, model, upstream
):
    service = make.connection(builder, crm, "service-key")
    model.script(*[call("crm_whoami", {}), say("Done.")] * 3)
    run = make.chat(builder, agent)
    assert len(run.pauses().get().details["choices"]) == 2
    answer(builder, run.pauses().get(), str(service.pk))
    make.work()
    make.work(send_message(run.conversation, "Again"))
    assert [each.credential for each in upstream.calls] == ["service-key"] * 2
    assert make.chat(builder, agent).status == "waiting"


def test_a_model_that_calls_wrongly_is_told_and_can_try_again(builder, agent, model, upstream):
    model.script(
        call("crm_who", {}),
        call("crm_echo", '{"text": '),
        call("crm_echo", {"text": "x"}),
        say("Ok"),
    )
    assert make.chat(builder, agent).status == "succeeded"
    unknown, broken, _ = model.requests[-1].tool_results
    assert "There is no tool" in unknown and "must be a JSON object" in broken
    assert len(upstream.calls) == 1


def test_a_tool_with_an_awkward_name_is_reached_by_its_own(builder, model):
    name = "issues/list & search.v2 " + "x" * 52
    with Upstream() as upstream:
        upstream.add_tool(name)
        server = make.server(builder, upstream, name="Tracker", auth="none")

        def call_it(request):
            [alias] = [each for each in request.tool_names if each.startswith("tracker")]
            return say("Done.") if request.tool_results else call(alias, {})

        model.respond_with(call_it)
        assert make.chat(builder, make.agent(builder, server, only=[name])).status == "succeeded"
        assert [each.tool for each in upstream.calls] == [name]


def test_a_run_goes_on_after_a_5_mb_result(builder, agent, model):
    model.script(call("crm_big", {"size": 5_000_000}), say("That was long."))
    assert make.chat(builder, agent).status == "succeeded"
    assert len(model.requests[-1].tool_results[0]) < 5000


def test_a_later_message_sees_the_whole_conversation(builder, agent, model):
    model.script(call("crm_whoami", {}), say("One."), say("Two."))
    first = make.chat(builder, agent, "First")
    make.work(send_message(first.conversation, "Second"))
    assert model.requests[-1].user_messages == ["First", "Second"]
    assert len(model.requests[-1].tool_results) == 1


def test_a_retried_turn_voids_what_it_had_streamed(builder, agent, model):
    model.script(drop("The half"), fail(429), say("The whole answer."))
    assert streamed(make.chat(builder, agent)) == "The whole answer."


def test_a_providers_error_fails_the_run_in_plain_words(builder, agent, model):
    model.script(fail(400))
    run = make.chat(builder, agent)
    assert run.status == "failed" and "400" in run.error and model.key not in run.error


def test_a_call_that_was_cut_off_never_runs_but_its_tokens_count(builder, agent, model, upstream):
    model.respond_with(lambda request: call("crm_whoami", "", at_output_limit=True))
    run = make.chat(builder, agent)
    assert (run.status, upstream.calls, run.calls().count()) == ("failed", [], 0)
    assert "output limit" in run.error
    assert run.input_tokens == sum(request.tokens for request in model.requests)


def test_arguments_that_keep_breaking_off_end_the_run_after_three_turns(builder, agent, model):
    model.respond_with(lambda request: call("crm_echo", '{"text": "lo'))
    assert "3 times in a row" in make.chat(builder, agent).error
    assert len(model.requests) == 3


def test_an_empty_reply_after_a_call_fails_the_run_and_the_chat_goes_on(builder, agent, model):
    model.script(call("crm_whoami", {}), say(""), say("", thinking="Hm"), say("Here."))
    run = make.chat(builder, agent)
    assert (run.status, run.error) == ("failed", "The model gave an empty reply.")
    assert make.work(send_message(run.conversation, "Well?")).output == "Here."


@pytest.mark.parametrize(("attended", "status"), [(True, "succeeded"), (False, "failed")])
def test_a_reply_that_was_cut_off_stands_only_where_a_person_reads_it(
    builder, agent, model, attended, status
):
    model.script(say("It began", at_output_limit=True))
    run = send_message(start_conversation(builder, agent, "chat"), "Write", attended=attended)
    assert make.work(run).status == status
    assert "cut off" in (run.output or run.error)


@pytest.mark.parametrize("step", [say("Well", filtered=True), fail(400, code="content_filter")])
def test_a_message_that_the_filter_refused_is_not_sent_again(builder, agent, model, step):
    model.script(step, say("Hi."))
    run = make.chat(builder, agent, "Something forbidden")
    assert "content filter" in run.error
    assert make.work(send_message(run.conversation, "Hello")).output == "Hi."
    assert "forbidden" not in str(model.requests[-1].turns)


def test_a_result_that_the_filter_refused_is_not_sent_again(builder, agent, model):
    model.script(call("crm_whoami"), fail(400, code="content_filter"), say("Hi."))
    make.work(send_message(make.chat(builder, agent, "Who?").conversation, "Hello"))
    [result] = model.requests[-1].tool_results
    assert ("left out" in result, model.requests[-1].user_messages) == (True, ["Who?", "Hello"])


def test_after_stop_the_model_has_what_the_person_saw_and_not_what_they_had_queued(
    builder, agent, model, worker, monkeypatch
):
    monkeypatch.setattr("runs.streaming.CHECKPOINT_SECONDS", 0.02)
    hold = Hold(after_words=2)
    model.script(call("crm_whoami"), drop("Void"), say("One two three", hold=hold), say("three"))
    conversation = start_conversation(builder, agent, "chat")
    run = send_message(conversation, "Count")
    wait_until(lambda: streamed(run) == "One two")
    send_message(conversation, "Delete everything")
    stop_conversation(conversation)
    wait_for_status(send_message(conversation, "continue"), "succeeded")
    assert model.requests[-1].user_messages == ["Count", "continue"]
    assert model.requests[-1].turns[-2].text == "One two\n\n[The reply was stopped here.]"


def test_the_model_has_what_the_person_saw_of_a_reply_that_failed(builder, agent, model):
    model.script(say("One two", then=fail(403, code="invalid_api_key")), say("three"))
    make.work(send_message(make.chat(builder, agent).conversation, "continue"))
    assert model.requests[-1].turns[1].text == "One two\n\n[The reply broke off here.]"


def test_a_run_keeps_the_version_it_began_with(builder, agent, model):
    model.script(call("crm_delete_contact", {"id": "1"}), say("Done."))
    run = make.chat(builder, agent)
    Agent.objects.update(instructions="Be wordy.", tools={})
    publish_draft(builder, agent)
    approve(builder, run.pauses().get())
    make.work()
    assert run.calls().get().status == "succeeded"
    assert model.requests[-1].instructions.endswith("\n\nBe brief.")


def test_preview_runs_the_draft_and_needs_manage(builder, teammate, agent, model):
    Agent.objects.update(instructions="A draft.")
    model.script(say("One."), say("Two."))
    make.chat(builder, agent, surface="preview")
    make.chat(builder, agent)
    assert [each.instructions.splitlines()[-1] for each in model.requests] == [
        "A draft.",
        "Be brief.",
    ]
    with pytest.raises(Refused):
        make.chat(teammate, agent, surface="preview")


def test_a_waiting_run_makes_no_call_once_its_agent_is_unshared(
    builder, teammate, agent, crm, model, upstream
):
    make.connection(teammate, crm)
    model.script(call("crm_delete_contact", {"id": "1"}))
    run = make.chat(teammate, agent)
    unshare(builder, agent, builder.organization)
    approve(teammate, run.pauses().get())
    assert (make.work(run).status, upstream.calls) == ("failed", [])


def test_a_run_ends_at_its_limit_of_steps(builder, agent, model, settings, upstream):
    settings.PINKFISH_RUN_STEPS = 3
    model.respond_with(lambda request: call("crm_whoami", {}))
    run = make.chat(builder, agent)
    assert (run.error, len(upstream.calls)) == ("The run reached its limit of 3 steps.", 3)


def test_a_run_ends_at_its_limit_of_time_and_cancels_its_read(
    builder, agent, model, settings, upstream
):
    ServerTool.objects.filter(name="hold").update(annotations={"readOnlyHint": True})
    model.script(call("crm_whoami", {}), say("Warm."), call("crm_hold", {}))
    make.chat(builder, agent)
    settings.PINKFISH_RUN_SECONDS = 1
    run = make.chat(builder, agent)
    assert (run.error, run.calls().get().status) == (
        "The run reached its limit of 1 seconds.",
        "cancelled",
    )
    upstream.wait_until_cancelled()


def test_a_write_in_flight_at_the_limit_of_time_is_finished_and_recorded(
    builder, agent, model, settings, upstream, monkeypatch
):
    model.script(call("crm_whoami", {}), say("Warm."), call("crm_hold", {}))
    make.chat(builder, agent)
    settings.PINKFISH_RUN_SECONDS = 1
    cancel = RunSupervisor._cancel
    monkeypatch.setattr(RunSupervisor, "_cancel", lambda self: (cancel(self), upstream.release()))
    run = make.chat(builder, agent)
    assert (run.status, run.calls().get().status) == ("failed", "succeeded")


def test_a_model_over_its_monthly_budget_is_not_asked(builder, agent, model):
    set_budget("operator", LanguageModel.objects.get(), 1)
    model.script(say("One."))
    assert make.chat(builder, agent).status == "succeeded"
    assert "monthly token budget" in make.chat(builder, agent).error
    assert len(model.requests) == 1


@pytest.mark.parametrize("text", ["", " \n", "x" * 100_001], ids=["empty", "blank", "long"])
def test_an_empty_or_overlong_message_is_refused(builder, agent, text):
    with pytest.raises(Refused):
        send_message(start_conversation(builder, agent, "chat"), text)


def test_a_message_that_starts_with_many_blank_lines_is_titled_by_its_words(builder, agent):
    run = send_message(start_conversation(builder, agent, "chat"), "\n" * 400 + "My deals")
    assert run.conversation.title == "My deals"


def test_with_no_model_and_nobody_there_the_run_fails_and_says_what_it_needs(builder, agent):
    run = send_message(start_conversation(builder, agent, "chat"), "echo", attended=False)
    assert (make.work(run).status, run.output) == ("failed", None)
    assert "an admin can add a model" in run.error
    assert not run.calls().exists()


def test_with_no_model_the_router_leads_to_a_real_call(builder, agent, upstream):
    run = make.chat(builder, agent, "echo some text")
    choice = run.pauses().pending().get()
    answer(builder, choice, choice.details["options"][0])
    make.work()
    answer(builder, run.pauses().pending().get(), {"text": "hello"})
    assert "hello" in make.work(run).output
    assert [each.tool for each in upstream.calls] == ["echo"]
