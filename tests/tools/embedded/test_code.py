import asyncio
import json
import subprocess
import sys
from concurrent.futures import CancelledError
from dataclasses import replace

import pytest

from approvals.models import Pause
from approvals.pauses import approve, reject
from core.errors import JobInterrupted
from core.event_loop import run_on_loop, wait_for
from tests.support import make
from tests.support.calls import call_tool
from tests.support.model_server import call, say
from tools.calls.context import Supervisor
from tools.embedded.sandbox import runner, workers
from tools.embedded.sandbox.script import ScriptState
from tools.embedded.sandbox.segment import Finished, ScriptSegment
from tools.models import ToolCall

RUN = "code-execution_execute"
DELETING = """
import random
luck = random.random()
crm_create_lead(company=str(luck))
print("before")
try:
    crm_delete_contact(id="1")
except RuntimeError as error:
    print(error)
print("after")
luck
"""
RESUME_ELSEWHERE = """
import django, json, sys
django.setup()
from core.event_loop import wait_for
from tools.embedded.sandbox.script import ScriptState
from tools.embedded.sandbox.segment import ScriptSegment
code, saved = json.load(sys.stdin)
script = ScriptState(**saved)
wait_for(ScriptSegment(code, script).run("builder", {"value": "Deleted"}))
print(script.output, end="")
"""


@pytest.fixture
def connected(builder, crm):
    return make.connection(builder, crm)


def run(context, code):
    return call_tool(context, RUN, {"code": code}, key="k")


def test_a_script_answers_with_result_logs_and_execution_time(use):
    answer = use(RUN, code="import datetime\nprint('a', 1)\n({1}, datetime.date(2030, 1, 2))")
    assert isinstance(answer.pop("executionTime"), int)
    assert answer == {"result": [[1], "2030-01-02"], "logs": ["a 1"]}


def test_every_module_that_the_description_names_can_be_imported(use):
    modules = "json, re, datetime, math, csv, collections, statistics"
    assert use(RUN, code=f"import {modules}\nstatistics.mean([1, 3])")["result"] == 2


@pytest.mark.parametrize(
    "code",
    [
        'call_tool("artifacts_list_artifacts", {})',
        'return await call_tool(name="artifacts_list_artifacts", arguments={"offset": 0})',
        "result = artifacts_list_artifacts(offset=0)",
        "def gather():\n  return dict(artifacts_list_artifacts())\ngather()",
        "import asyncio\nasync def main():\n  await asyncio.sleep(0.001)\n"
        "  return await artifacts_list_artifacts({})\nasyncio.run(main())",
        "import asyncio\n(await asyncio.gather(*[artifacts_list_artifacts() for _ in 'ab']))[1]",
    ],
)
def test_a_tool_is_called_however_a_model_writes_it(use, code):
    assert use(RUN, code=code)["result"] == {"artifacts": [], "nextOffset": None}


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print(1)\n1 / 0", "ZeroDivisionError: division by zero (line 2)"),
        ("def", "SyntaxError"),
        ("nope()", "NameError: name 'nope' is not defined"),
        ("call_tool('crm_nope')", "There is no tool"),
        ("call_tool(1, 2)", "A tool is called as"),
        ("list(map(lambda _: artifacts_list_artifacts(), [1]))", "Use a loop"),
        ("open('notes.txt')", "PermissionError"),
        (f"call_tool('{RUN}', {{'code': '1'}})", "cannot start another script"),
        ("while True: pass", "computed for more than 0.3 seconds"),
        ("import time\ntime.sleep(60)", "may sleep for 30 seconds"),
        ("'a' * 10**10", "more than 100 MB of memory"),
        ("while True: print('a' * 1000)", "printed more than 100,000 characters"),
        ("while True: artifacts_list_artifacts()", "at most 3 tool calls"),
        ("'a' * 3_000_000", "more than 2,000,000 characters"),
        ("a = ['a' * 999]\nfor _ in range(25): a = [a, a]\na", "more than 2,000,000 characters"),
        ("a = []\nfor _ in range(5000): a = [a]\na", "nested more than"),
        ("a = 'a' * 26_000_000\nartifacts_list_artifacts()", "may hold 25 MB"),
    ],
)
def test_a_bad_script_ends_with_a_clear_error(use, failure, monkeypatch, code, message):
    if "computed" in message:
        monkeypatch.setattr(workers, "MAX_COMPUTE_SECONDS", 0.3)
    monkeypatch.setattr(runner, "MAX_CALLS", 3)
    assert message in failure(RUN, code=code)
    assert use(RUN, code="1 + 1")["result"] == 2


def test_tool_calls_do_not_renew_the_time_to_compute(failure, monkeypatch):
    monkeypatch.setattr(workers, "MAX_COMPUTE_SECONDS", 0.2)
    code = "for _ in range(150):\n  for _ in range(300_000): pass\n  artifacts_list_artifacts()"
    assert "computed for more than" in failure(RUN, code=code)


def test_one_members_endless_loops_leave_workers_for_others():
    endless = [
        run_on_loop(ScriptSegment("while True: pass", ScriptState()).run("builder", None))
        for _ in range(workers.MAX_WORKERS)
    ]
    try:
        assert wait_for(ScriptSegment("2", ScriptState()).run("teammate", None)) == Finished(2)
        assert not any(each.done() for each in endless)
    finally:
        for each in endless:
            each.cancel()


def test_stop_ends_a_script_that_is_computing(builder, monkeypatch):
    segment = ScriptSegment.run

    async def stopped_meanwhile(*args):
        asyncio.get_running_loop().call_later(0.2, asyncio.current_task().cancel)
        return await segment(*args)

    monkeypatch.setattr(ScriptSegment, "run", stopped_meanwhile)
    with pytest.raises(CancelledError):
        run(make.context(builder), "while True: pass")


def test_an_approval_suspends_the_script_which_resumes_at_that_call(context, connected, upstream):
    context = replace(context, summarize=False)
    assert [run(context, DELETING).status for _ in range(2)] == ["waiting", "waiting"]
    assert Pause.objects.get().key == "k/2"
    approve(context.member, Pause.objects.get())
    answer = run(context, DELETING).result.value
    assert [each.tool for each in upstream.calls] == ["create_lead", "delete_contact"]
    assert upstream.calls[0].arguments == {"company": str(answer["result"])}
    assert answer["logs"] == ["before", "after"]


def test_a_rejection_raises_inside_an_agents_script(builder, crm, connected, model, upstream):
    model.script(call(RUN, {"code": DELETING}), say("Kept."))
    chat = make.chat(builder, make.agent(builder, crm))
    assert chat.status == "waiting"
    reject(builder, chat.pauses().get(), "Too risky")
    assert make.work(chat).status == "succeeded"
    assert "Too risky" in ToolCall.objects.get(name=RUN).result.value["logs"][1]
    assert [each.tool for each in upstream.calls] == ["create_lead"]


def test_a_waiting_script_resumes_in_another_process(context, connected):
    record = run(context, DELETING)
    resumed = subprocess.run(
        [sys.executable, "-c", RESUME_ELSEWHERE],
        input=json.dumps([DELETING, vars(ScriptState.of(record))]),
        capture_output=True,
        text=True,
        check=True,
    )
    assert resumed.stdout == "before\nafter\n"


def test_an_altered_checkpoint_is_never_loaded(context, connected, upstream):
    record = run(context, DELETING)
    record.checkpoint = record.checkpoint.replace("before", "forged")
    record.save()
    assert "cannot be verified" in run(context, DELETING).summary
    assert not Pause.objects.pending().exists()
    assert len(upstream.calls) == 1


@pytest.mark.parametrize("writes_before_the_crash", range(1, 8))
def test_no_call_is_repeated_after_a_crash(context, connected, upstream, writes_before_the_crash):
    class Crashing(Supervisor):
        left = writes_before_the_crash

        def writing(self):
            self.left -= 1
            if self.left < 0:
                raise JobInterrupted
            return super().writing()

    code = (
        "import random\nfor n in 'ab':\n  try: crm_create_lead(company=n + str(random.random()))\n"
        "  except RuntimeError as error: print(error)"
    )
    context = replace(context, summarize=False)
    with pytest.raises(JobInterrupted):
        run(replace(context, supervisor=Crashing()), code)
    logs = run(context, code).result.value["logs"]
    assert [each.arguments["company"][0] for each in upstream.calls] == ["a", "b"]
    assert all("Outcome unknown" in line for line in logs)


def test_a_script_gets_a_large_result_whole(use, connected):
    assert use(RUN, code="len(crm_big(size=5_000_000))")["result"] == 5_000_000


def test_a_script_in_an_agent_has_only_its_selection(builder, crm, connected, failure, upstream):
    context = make.context(builder, selection=make.selection(crm, only=["whoami"]))
    assert "no tool" in failure(RUN, context, code="call_tool('crm_create_lead', company='A')")
    assert upstream.calls == []


def test_only_a_gateway_callers_script_picks_a_connection(
    builder, teammate, crm, connected, use, failure, upstream
):
    def whoami(connection):
        return f"crm_whoami(PCID='{connection.pk}')"

    service = make.connection(builder, crm, "service-key")
    use(RUN, code=whoami(service))
    assert "Several connections" not in failure(RUN, code=whoami(make.connection(teammate, crm)))
    in_agent = make.context(builder, selection=make.selection(crm))
    assert "Several connections" in failure(RUN, in_agent, code=whoami(service))
    assert [(each.credential, each.arguments) for each in upstream.calls] == [("service-key", {})]
