from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from approvals.models import Pause
from approvals.pauses import approve, reject
from approvals.public_links import PREFIX
from gateway.leases import _renew, active_calls, end_orphaned_calls
from gateway.tasks import sweep
from tests.support import make
from tests.support.gateway import Caller, data, text
from tools.models import Approval, ToolCall

SCRIPT = """
call_tool("crm_create_lead", {"company": "First"})
call_tool("crm_delete_contact", {"id": "7"})
"""
DAYS_AGO = timezone.now() - timedelta(days=2)


def delete(caller, **more):
    return caller.call("/crm", "crm_delete_contact", **{"id": "7"} | more)


def run_script(caller):
    return caller.call("/gateway", "code-execution_execute", code=SCRIPT)


def pause_of(result):
    assert result["isError"] and data(result)["status"] == "waiting"
    return Pause.objects.get(pk=data(result)["approvalId"])


def at_once(count, action):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: action(), range(count)))


def made(upstream):
    return [call.tool for call in upstream.calls]


def test_a_call_waits_runs_once_approved_and_is_then_a_new_request(
    caller, connected, builder, crm, upstream, signed_in
):
    crm.tools.update(approval=Approval.PUBLIC)
    waiting = delete(caller)
    pause, page = pause_of(waiting), data(waiting)["approvalUrl"]
    assert PREFIX not in text(waiting)
    assert page == caller.site + reverse("approvals:pause", args=[pause.pk])
    assert "Gateway" in signed_in(builder).get(reverse("approvals:inbox")).text
    assert pause_of(caller.invoke("crm", "delete_contact", '{"id": "7"}')) == pause
    assert made(upstream) == []
    approve(builder, pause)
    assert text(delete(caller, PCID=str(connected.pk))) == "Deleted contact 7"
    assert pause_of(delete(caller)) != pause
    assert made(upstream) == ["delete_contact"]


def test_an_approval_covers_no_other_arguments_connection_or_member(
    caller, connected, builder, teammate, crm, upstream
):
    approve(builder, pause_of(delete(caller)))
    make.connection(teammate, crm)
    others = [delete(caller, id="8"), delete(Caller(caller.site, teammate))]
    others.append(delete(caller, PCID=str(make.connection(builder, crm, "service-key").pk)))
    assert len({pause_of(each) for each in others}) == 3
    assert made(upstream) == []


def test_twenty_calls_at_once_make_one_approval_and_run_once(caller, connected, builder, upstream):
    [pause] = {pause_of(each) for each in at_once(20, lambda: delete(caller))}
    assert Pause.objects.count() == ToolCall.objects.count() == 1
    approve(builder, pause)
    results = at_once(20, lambda: delete(caller))
    assert [text(each) for each in results if not each["isError"]] == ["Deleted contact 7"]
    assert made(upstream) == ["delete_contact"]
    assert Pause.objects.pending().count() <= 1


@pytest.mark.parametrize("swept", [False, True])
@pytest.mark.parametrize("reason", ["Not that one", "Nobody decided"])
def test_a_rejection_or_expiry_is_told_once(caller, connected, builder, upstream, reason, swept):
    pause = pause_of(delete(caller))
    if reason == "Nobody decided":
        Pause.objects.update(expires_at=DAYS_AGO)
    else:
        reject(builder, pause, reason)
    if swept:
        Pause.objects.exclude(decided_at=None).update(decided_at=DAYS_AGO)
        sweep()
        assert ToolCall.objects.get().is_finished
    assert reason in data(delete(caller))["message"]
    assert pause_of(delete(caller)) != pause
    assert made(upstream) == []


def test_an_approval_that_is_not_used_within_a_day_lapses(caller, connected, builder, upstream):
    approve(builder, pause_of(delete(caller)))
    sweep()
    assert not ToolCall.objects.get().is_finished
    Pause.objects.update(decided_at=DAYS_AGO)
    sweep()
    assert "lapsed" in data(delete(caller))["message"]
    assert made(upstream) == []


def test_a_waiting_script_resumes_once_and_repeats_nothing(caller, connected, builder, upstream):
    pause = pause_of(run_script(caller))
    assert pause_of(run_script(caller)) == pause
    upstream.tools["delete_contact"] = upstream.tools["hold"]
    approve(builder, pause)
    with ThreadPoolExecutor(1) as pool:
        resumed = pool.submit(run_script, caller)
        upstream.wait_until(lambda: len(upstream.calls) == 2)
        others = at_once(5, lambda: run_script(caller))
        upstream.release()
    assert {data(each)["status"] for each in others} == {"running"}
    assert data(resumed.result())["result"] == "released"
    assert made(upstream) == ["create_lead", "delete_contact"]
    assert pause_of(run_script(caller)) != pause


def test_the_same_script_started_several_times_at_once_makes_one_approval(caller, connected):
    results = at_once(4, lambda: run_script(caller))
    assert {pause_of(each) for each in results} == {Pause.objects.get()}
    assert ToolCall.objects.filter(status="started").count() == 0


def test_a_tool_with_an_output_schema_says_in_text_that_it_waits(caller, connected, crm):
    crm.tools.update(output_schema={"type": "object", "required": ["deleted"]})
    waiting = delete(caller)
    assert "structuredContent" not in waiting and '"status": "waiting"' in text(waiting)


def test_a_call_that_a_dead_process_left_ends_as_outcome_unknown(caller, connected, builder):
    approve(builder, pause_of(delete(caller)))
    ToolCall.objects.update(status="started", leased_until=DAYS_AGO)
    assert data(delete(caller))["status"] == "running"
    sweep()
    assert ToolCall.objects.get().status == "unknown"
    assert "Outcome unknown" in data(delete(caller))["message"]
    assert data(delete(caller))["status"] == "waiting"


def test_a_slow_call_keeps_its_lease(caller, connected, upstream):
    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(caller.call, "/crm", "crm_hold")
        upstream.wait_until_held()
        ToolCall.objects.update(created_at=DAYS_AGO)
        _renew(active_calls.held())
        end_orphaned_calls()
        status = ToolCall.objects.get().status
        upstream.release()
    assert (status, text(held.result())) == ("started", "released")


def test_an_artifact_is_an_argument_at_the_gateway_too(caller, connected, builder, upstream):
    written = caller.call("/artifacts", "artifacts_write_artifact", name="a.txt", content="7")
    named = f"artifact:{data(written)['id']}"
    approve(builder, pause_of(delete(caller, id=named)))
    assert not delete(caller, id=named)["isError"]
    assert [call.arguments for call in upstream.calls] == [{"id": "7"}]
