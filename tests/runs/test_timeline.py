import pytest

from approvals.pauses import approve
from runs.events import append_event
from runs.timeline import (
    Call,
    Error,
    Message,
    Paused,
    Retry,
    Text,
    load_timelines,
    update_timelines,
)
from tests.support import make
from tests.support.model_server import call, fail, say

pytestmark = pytest.mark.postgres


def shape(items):
    def of(item):
        match item:
            case Call(record=record):
                return record.name, record.status, shape(item.items)
            case Paused(pause=pause):
                return pause.state
            case Retry():
                return Retry, item.count
            case Message() | Text() | Error():
                return type(item), item.text

    return [of(item) for item in items]


def delegating_run(builder, crm, model):
    make.connection(builder, crm)
    helper = make.agent(builder, crm, name="Helper")
    model.script(
        call("agent_helper", {"message": "Delete"}, text="Asking."),
        call("crm_delete_contact", {"id": "1"}),
        say("Deleted."),
        say("Done."),
    )
    return make.chat(builder, make.agent(builder, helper))


def test_a_delegated_agents_work_is_nested_and_its_approval_is_at_the_top(builder, crm, model):
    run = delegating_run(builder, crm, model)
    [followed] = load_timelines([run])
    assert shape(followed.items)[2:] == [
        ("agent_helper", "waiting", [("crm_delete_contact", "waiting", [])]),
        "PENDING",
    ]
    approve(builder, run.pauses().get())
    make.work()
    update_timelines([followed])
    within = [("crm_delete_contact", "succeeded", []), (Text, "Deleted.")]
    assert shape(followed.items) == [
        (Message, "Hello"),
        (Text, "Asking."),
        ("agent_helper", "succeeded", within),
        "APPROVED",
        (Text, "Done."),
    ]
    assert shape(load_timelines([run])[0].items) == shape(followed.items)


def test_calls_that_end_with_the_call_around_them_do_not_stay_waiting(builder, crm, model):
    run = delegating_run(builder, crm, model)
    [followed] = load_timelines([run])
    builder.agents.filter(name="Helper").update(enabled=False)
    approve(builder, run.pauses().get())
    make.work()
    update_timelines([followed])
    assert shape(followed.items)[2] == (
        "agent_helper",
        "refused",
        [("crm_delete_contact", "cancelled", [])],
    )


def test_a_retry_voids_the_text_so_far(builder):
    run = make.chat(builder, make.agent(builder))
    run.events.all().delete()
    append_event(run, "text", turn="1", text="Half")
    append_event(run, "restart", turn="1", reason="Busy.")
    append_event(run, "restart", turn="1", reason="Busy.")
    append_event(run, "text", turn="1", text="Who")
    append_event(run, "text", turn="1", text="le")
    assert shape(load_timelines([run])[0].items)[1:] == [(Retry, 2), (Text, "Whole")]


def test_a_failed_run_ends_with_its_error(builder, model):
    model.script(fail(400))
    run = make.chat(builder, make.agent(builder))
    assert shape(load_timelines([run])[0].items) == [(Message, "Hello"), (Error, run.error)]
