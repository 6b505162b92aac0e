"""Published workflows and agents, called at the gateway."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import pytest
from django.utils import timezone

from approvals.models import Pause
from approvals.pauses import approve, reject
from gateway import approval_wait
from gateway.models import PendingRun
from runs.models import Run
from tests.support import make, workflows
from tests.support.gateway import Caller, data, text
from tests.support.model_server import say
from tests.support.waiting import wait_until
from tests.support.workflows import COMPANY, LEAD, WHOAMI

DELETE = {"id": "gone", "tool": "crm_delete_contact", "arguments": {"id": "7"}}
GLOBEX = {"company": "Globex"}


@pytest.fixture
def caller(site, builder, crm):
    make.connection(builder, crm)
    return Caller(site, builder)


def made(upstream):
    return [call.tool for call in upstream.calls]


def test_a_published_workflow_is_discovered_and_runs_as_the_tokens_member(
    caller, builder, teammate, crm, signed_in
):
    workflows.workflow(builder, WHOAMI, name="Check my account", output="{{ steps.who }}")
    workflows.workflow(builder, WHOAMI, name="Check my secret account", shared=False)
    make.connection(teammate, crm)
    theirs = Caller(caller.site, teammate)
    found = data(theirs.call("/gateway", "capabilities_discover", request="check my account"))
    names = {each["name"]: each["serverName"] for each in found["tools"]}
    assert names["workflow_check-my-account"] == "workflow" and "secret" not in str(names)
    assert list(theirs.tools("/workflow")) == ["workflow_check-my-account"]
    assert data(theirs.invoke("workflow", "check-my-secret-account"))["status"] == "refused"
    assert "teammate" in text(theirs.invoke("workflow", "workflow_check-my-account"))
    run = Run.objects.get()
    assert (run.run_as, run.surface, run.status) == (teammate, "gateway", "succeeded")
    assert str(run.pk) in signed_in(teammate).get("/monitor/?surface=gateway").text
    script = 'call_tool("workflow_check-my-account", {})'
    assert "cannot start" in text(theirs.call("/gateway", "code-execution_execute", code=script))


def test_details_give_a_workflow_or_agent_the_annotations_that_it_is_listed_with(caller, builder):
    workflows.workflow(builder, WHOAMI, name="Reads")
    workflows.workflow(builder, DELETE, name="Deletes")
    make.agent(builder)
    listed = caller.tools("/workflow") | caller.tools("/agent")
    found = data(caller.call("/gateway", "capability_details", items=list(listed)))["tools"]
    hints = {each["name"]: each["annotations"] for each in found}
    assert hints == {name: each["annotations"] for name, each in listed.items()}
    assert hints["workflow_reads"]["readOnlyHint"] and hints["workflow_deletes"]["destructiveHint"]


def test_repeats_of_a_call_that_waits_for_approval_share_one_run(caller, builder, upstream):
    def call(_=None):
        return caller.call("/workflow", "new-lead", **GLOBEX)

    workflows.workflow(builder, LEAD, DELETE, inputs=COMPANY)
    assert data(caller.call("/workflow", "new-lead"))["status"] == "refused"
    with ThreadPoolExecutor(3) as pool:
        [waiting] = {data(each)["approvalId"] for each in pool.map(call, range(3))}
    approve(builder, Pause.objects.get(pk=waiting))
    assert not call()["isError"]
    assert made(upstream) == ["create_lead", "delete_contact"] and Run.objects.count() == 1
    reject(builder, Pause.objects.get(pk=data(call())["approvalId"]), "Keep it")
    told = data(call())
    assert told["status"] == "rejected" and "Keep it" in told["message"]
    assert Run.objects.count() == 2


def test_a_request_that_waited_for_approval_starts_no_second_run(
    caller, builder, upstream, settings, monkeypatch
):
    def check_as_a_repeat_takes_the_result(*given):
        found = is_unclaimed(*given)
        PendingRun.objects.all().delete()
        return found

    is_unclaimed, settings.PINKFISH_APPROVAL_WAIT_SECONDS = approval_wait._is_unclaimed, 20
    monkeypatch.setattr(approval_wait, "_is_unclaimed", check_as_a_repeat_takes_the_result)
    workflows.workflow(builder, LEAD, DELETE, inputs=COMPANY)
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    body = json.dumps(call | {"params": {"name": "new-lead", "arguments": GLOBEX}})
    headers = {"Authorization": f"Bearer {caller.jwt}"}
    with urlopen(Request(f"{caller.site}/workflow", body.encode(), headers), timeout=60) as reply:
        wait_until(Pause.objects.exists)
        approve(builder, Pause.objects.get())
        assert not json.load(reply)["result"]["isError"]
    assert made(upstream) == ["create_lead", "delete_contact"] and Run.objects.count() == 1


def test_a_long_wait_lets_the_caller_go_and_a_cancelled_call_keeps_its_result(caller, builder):
    workflows.workflow(builder, {"id": "pause", "wait": "1h"}, WHOAMI)
    told = data(caller.call("/workflow", "new-lead"))
    run = Run.objects.get()
    assert (told["status"], told["runId"]) == ("running", str(run.pk)) and told["waitsUntil"]
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    caller.send("/workflow", cancel)
    assert PendingRun.objects.get().waiting_request == ""
    workflows.let_pass(run, hours=2)
    assert not caller.call("/workflow", "new-lead")["isError"]
    assert Run.objects.count() == 1 and not PendingRun.objects.exists()


def test_a_caller_that_hung_up_gets_its_runs_result_for_a_while(caller, builder, upstream):
    def call_and_hang_up():
        params = {"name": "new-lead", "arguments": GLOBEX}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        head = f"POST /workflow HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}\r\n"
        with socket.create_connection(("127.0.0.1", urlsplit(caller.site).port)) as client:
            client.sendall(f"{head}Authorization: Bearer {caller.jwt}\r\n\r\n{body}".encode())
            wait_until(PendingRun.objects.exists)
        wait_until(lambda: not Run.objects.unfinished().exists())

    workflows.workflow(builder, {"id": "pause", "wait": "1s"}, LEAD, inputs=COMPANY)
    call_and_hang_up()
    assert not caller.call("/workflow", "new-lead", **GLOBEX)["isError"]
    assert made(upstream) == ["create_lead"]
    call_and_hang_up()
    Run.objects.update(finished_at=timezone.now() - timedelta(hours=1))
    assert not caller.call("/workflow", "new-lead", **GLOBEX)["isError"]
    assert made(upstream) == ["create_lead"] * 3


def test_a_workflow_takes_and_gives_the_callers_gateway_files(caller, builder):
    read = {"artifact": "{{ inputs.note.id }}"}
    write = {"name": "copy.txt", "content": "{{ steps.read.text }}"}
    workflows.workflow(
        builder,
        {"id": "read", "tool": "artifacts_read_artifact", "arguments": read},
        {"id": "write", "tool": "artifacts_write_artifact", "arguments": write},
        inputs={"note": {"type": "file"}},
    )
    note = data(caller.call("/gateway", "gateway_write_artifact", name="a.txt", content="Hello"))
    assert data(caller.call("/workflow", "new-lead", note="a"))["status"] == "refused"
    result = caller.call("/workflow", "new-lead", note=note["id"])
    assert not result["isError"], result
    [file] = json.loads(result["content"][1]["text"])["files"]
    assert file["name"] == "copy.txt" and file["downloadUrl"]
    assert "Hello" in text(caller.call("/gateway", "gateway_read_artifact", artifact=file["id"]))


def test_an_agents_typed_answer_is_structured_content(caller, builder, model, model_server):
    schema = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
    make.agent(builder, name="Adder", output_schema=schema)
    model_server.script(say('{"total": 3}'))
    assert caller.tools("/agent")["agent_adder"]["outputSchema"] == schema
    assert data(caller.invoke("agent", "adder", {"message": "1 + 2"})) == {"total": 3}
