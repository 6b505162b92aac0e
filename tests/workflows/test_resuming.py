import re
from importlib import import_module

import pytest
from django.apps import apps
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from accounts.audit import OPERATOR
from accounts.models import AuditEntry, Level
from accounts.sharing import share
from accounts.tokens import issue_token
from approvals.pauses import approve, reject
from core.errors import Refused
from pinkfish.monitor.outcomes import settle_outcome
from pinkfish.operations.after_restore import hold_back_unfinished_work
from runs.models import Run
from tests.support import make
from tests.support.model_server import call, say
from tests.support.triggers import trigger
from tests.support.workflows import each, post, republish, run, workflow
from tools.calls.records import CHECK_FIRST
from tools.models import Artifact
from triggers.firing.start import fire
from triggers.lifecycle.actions import set_enabled
from workflows.models import StepRecord
from workflows.resuming import resume_run

pytestmark = pytest.mark.usefixtures("ledger")

INVOICES = post("all", "{{ item }}", **each(*"12345"))


def resume(member, failed, **options):
    return make.work(resume_run(member, failed, **options))


def test_a_run_goes_on_from_the_item_that_failed(builder, teammate, ledger, client):
    ledger.closed = {"3"}
    failed = run(builder, workflow(builder, INVOICES, output="{{ steps.all[].id }}"))
    assert failed.error == 'Step "all", item 3, failed. The ledger is closed.'
    ledger.closed = set()

    def send(member):
        token = issue_token(member, member, "Script", "api")[1]
        return client.generic(
            "POST", f"/api/runs/{failed.pk}/resume", headers={"Authorization": f"Bearer {token}"}
        )

    assert [send(each).status_code for each in (teammate, builder, builder)] == [404, 202, 409]
    assert make.work(failed).output == ledger.posted == list("12345")
    assert AuditEntry.objects.filter(action__endswith="resumed").count() == 1


def test_the_page_shows_what_is_kept_and_resumes_on_the_mended_version(builder, ledger, signed_in):
    ledger.closed = {"3"}
    made = workflow(builder, post("a"), INVOICES)
    failed, browser = run(builder, made), signed_in(builder)
    republish(
        builder, made, post("a"), INVOICES | {"arguments": {"name": "No. {{ item }}"}}, post("z")
    )
    url = reverse("workflows:resume", args=[failed.pk])
    page = browser.get(url)
    assert re.findall(r"<strong>(\w+)</strong>.*?>(Kept|Will run)<", page.text, re.DOTALL) == [
        ("a", "Kept"),
        ("all", "Will run"),
        ("z", "Will run"),
    ]
    assert "2 of 5 items are kept" in page.text
    assert browser.post(url, {"version": "newest", "seen": "an older plan"}).status_code == 409
    for _ in range(2):
        browser.post(url, {"version": "newest", "seen": page.context["seen"]})
    assert make.work(failed).status == "succeeded"
    assert ledger.posted == ["a", "1", "2", "No. 3", "No. 4", "No. 5", "z"]


@pytest.mark.parametrize(
    "changed",
    [
        [post("a", "other"), INVOICES],
        [post("renamed", "a"), INVOICES],
        [post("a"), INVOICES | {"id": "renamed"}],
        [post("a"), INVOICES | each(*"54321")],
        [{"id": "loop", "steps": [post("a")], **each(1)}, INVOICES],
    ],
)
def test_a_version_that_changes_what_has_finished_is_not_used(builder, ledger, changed):
    ledger.closed = {"3"}
    made = workflow(builder, post("a"), INVOICES)
    failed, ledger.closed = run(builder, made), set()
    republish(builder, made, *changed)
    with pytest.raises(Refused, match="has run, and"):
        resume_run(builder, failed, mended=True)
    assert (resume(builder, failed).status, ledger.posted) == ("succeeded", list("a12345"))


def test_a_mended_script_must_begin_with_the_calls_that_it_has_made(builder, ledger):
    def script(names, end="0"):
        code = f"for n in '{names}':\n  call_tool('crm_post', {{'name': n}})\n{end}"
        return {"id": "script", "code": code, "tools": ["crm_post"]}

    made = workflow(builder, script("ab", "1 / 0"))
    failed = run(builder, made)
    republish(builder, made, script("bac"))
    assert "could repeat a write" in resume(builder, failed).error
    republish(builder, made, script("abc"))
    assert (resume(builder, failed).status, ledger.posted) == ("succeeded", ["a", "b", "c"])


def test_a_rejected_step_asks_again(builder, ledger):
    waiting = run(builder, workflow(builder, post("a", approval="required")))
    reject(builder, waiting.pauses().get())
    assert resume(builder, make.work(waiting)).status == "waiting"
    approve(builder, waiting.pauses().pending().get())
    assert (make.work(waiting).status, ledger.posted) == ("succeeded", ["a"])


def test_an_agent_keeps_its_writes_when_its_model_is_asked_again(builder, crm, ledger, model):
    make.agent(builder, crm, slug="sales")
    model.script(call("crm_post", {"name": "a"}), say("It be", at_output_limit=True), say("Done"))
    step = {"id": "ask", "agent": "sales", "message": "Hi"}
    failed = run(builder, workflow(builder, step, output="{{ steps.ask }}"))
    assert (resume(builder, failed).output, ledger.posted) == ("Done", ["a"])


@pytest.mark.parametrize(
    ("mended", "posted"),
    [([post("a"), post("b", "new")], "new"), ([post("x", "a"), post("y")], "b")],
)
def test_a_nested_workflow_is_mended_by_the_same_rule(builder, ledger, mended, posted):
    ledger.closed = {"b"}
    inner = workflow(builder, post("a"), post("b"), name="Inner")
    failed = run(builder, workflow(builder, {"id": "inner", "tool": "workflow_inner"}))
    ledger.closed = set()
    republish(builder, inner, *mended)
    assert (resume(builder, failed).status, ledger.posted) == ("succeeded", ["a", posted])


def test_a_triggers_run_resumes_only_on_what_its_creator_accepted(builder, teammate, ledger):
    ledger.closed = {"a"}
    made = workflow(builder, post("a"))
    share(builder, made, teammate, Level.MANAGE)
    hook = trigger(builder, "webhook", made)
    failed = make.work(fire(hook, {}).run)
    republish(teammate, made, post("a", "the colleague's"))
    assert (resume(builder, failed, mended=True).status, ledger.posted) == ("failed", [])
    republish(builder, made, post("a", "the creator's"))
    set_enabled(OPERATOR, hook, False)
    with pytest.raises(Refused, match="switched this trigger off"):
        resume_run(builder, failed)
    set_enabled(OPERATOR, hook, True)
    assert (resume(builder, failed).status, ledger.posted) == ("succeeded", ["the creator's"])


def test_several_runs_resume_at_once_and_one_in_doubt_stops_no_other(builder, ledger, signed_in):
    ledger.closed, ledger.lost = {"a", "c"}, {"b"}
    made = workflow(builder, post("one", "{{ inputs.name }}"), inputs={"name": {}})
    runs, ledger.closed = [run(builder, made, {"name": name}) for name in "abc"], set()
    browser, url = signed_in(builder), reverse("workflows:resume_several")
    assert url in browser.get(reverse("monitor:list")).text
    page = browser.post(url, {"chosen": [each.pk for each in runs]}, follow=True).text
    assert "Resumed 2 runs." in page and "1 run could not be resumed." in page
    make.work()
    assert ledger.posted == ["b", "a", "c"]


def test_run_again_starts_with_the_same_inputs_and_files(builder, signed_in):
    inputs = {"name": {"type": "string"}, "scan": {"type": "file"}}
    made, browser = workflow(builder, post("a"), inputs=inputs), signed_in(builder)
    assert (
        not browser.get(reverse("workflows:run", args=[made.slug])).context["form"].inputs.is_bound
    )
    given = {"input-name": "Acme", "input-scan": SimpleUploadedFile("scan.txt", b"Total")}
    browser.post(reverse("workflows:run", args=[made.slug]), given)
    first = make.work(Run.objects.get())
    url = reverse("workflows:run_again", args=[first.pk])
    assert url in browser.get(reverse("monitor:run", args=[first.pk])).text
    assert browser.get(url).context["form"].inputs["name"].value() == "Acme"
    browser.post(url, {"input-name": "Acme"})
    second = Run.objects.exclude(pk=first.pk).get()
    with Artifact.objects.get(scope=second.scope).file.open() as copy:
        assert (second.input["scan"]["name"], copy.read()) == ("scan.txt", b"Total")


def test_a_run_from_a_backup_is_resumed_only_by_one_who_was_warned(builder, ledger, signed_in):
    ledger.closed = {"a"}
    failed, ledger.closed = run(builder, workflow(builder, post("a"))), set()
    browser, url = signed_in(builder), reverse("workflows:resume", args=[failed.pk])
    unwarned = browser.get(url).context["seen"]
    hold_back_unfinished_work()
    with pytest.raises(Refused, match="may have been resumed since"):
        resume_run(builder, failed)
    assert browser.post(url, {"seen": unwarned}).status_code == 409
    page = browser.get(url)
    assert "may have been resumed since" in page.text
    browser.post(url, {"seen": page.context["seen"]})
    assert (make.work(failed).status, ledger.posted) == ("succeeded", ["a"])


def test_a_write_that_was_cut_off_before_the_upgrade_is_settled_and_not_repeated(builder, ledger):
    ledger.lost = {"a"}
    failed = run(builder, workflow(builder, post("a"), post("b")))
    failed.step_records.all().delete()
    failed.calls().update(status="cancelled", writes=False, summary=f"Out of time. {CHECK_FIRST}")
    import_module("workflows.migrations.0003_cancelled_writes").put_in_doubt(apps, None)
    with pytest.raises(Refused, match="outcome is unknown"):
        resume_run(builder, failed)
    settle_outcome(builder, failed.calls().get(), happened=True)
    assert (make.work(failed).status, ledger.posted) == ("succeeded", ["a", "b"])


@pytest.mark.parametrize(("happened", "posted"), [(True, "az"), (False, "aaz")])
def test_an_agent_step_stops_at_an_unknown_outcome_and_goes_on_once_that_is_settled(
    builder, crm, ledger, model, happened, posted
):
    make.agent(builder, crm, slug="sales")
    write, ledger.lost = call("crm_post", {"name": "a"}), {"a"}
    model.script(write, say("I am not sure."), *([] if happened else [write]), say("Done"))
    step = {"id": "ask", "agent": "sales", "message": "Hi", "on_error": "continue"}
    failed = run(builder, workflow(builder, step, post("z"), output="{{ steps.ask }}"))
    assert (failed.status, ledger.posted) == ("failed", ["a"])
    ledger.lost = set()
    settle_outcome(builder, failed.calls().get(status="unknown"), happened=happened)
    assert (make.work(failed).output, ledger.posted) == ("Done", list(posted))


def test_a_nested_workflow_from_before_steps_had_records_goes_on_only_unchanged(builder, ledger):
    ledger.closed = {"b"}
    inner = workflow(builder, post("a"), post("b"), name="Inner")
    outer = workflow(builder, {"id": "inner", "tool": "workflow_inner"})
    first, second, ledger.closed = run(builder, outer), run(builder, outer), set()
    StepRecord.objects.all().delete()
    assert (resume(builder, first).status, ledger.posted) == ("succeeded", list("aab"))
    republish(builder, inner, post("renamed", "a"), post("b"))
    with pytest.raises(Refused, match="could repeat a write"):
        resume_run(builder, second)


def settled(member, ledger, failed, *, happened=True):
    ledger.lost = set()
    settle_outcome(member, failed.calls().get(status="unknown"), happened=happened)
    return make.work(failed)


def test_a_step_or_output_that_reads_a_lost_result_fails_until_it_has_a_fallback(builder, ledger):
    ledger.lost, mended = {"a"}, post("b", "{{ steps.a.id || 'none' }}")
    made = workflow(builder, post("a"), post("b", "After {{ steps.a }}"))
    failed = settled(builder, ledger, run(builder, made))
    assert failed.error.startswith('Step "b" failed. {{ steps.a }}: The result of step "a" was')
    republish(builder, made, post("a"), mended, output="{{ steps }}")
    assert re.match(r'The output could not.*step "a" was lost', resume(builder, failed).error)
    republish(builder, made, post("a"), mended, output="{{ steps.a || steps.b.id }}")
    assert (resume(builder, failed).output, ledger.posted) == ("NONE", ["a", "none"])


def test_a_lost_result_is_found_within_a_loop_a_group_and_a_condition(builder, ledger):
    ledger.lost = {"2"}
    loop = {"id": "all", "steps": [post("a", "{{ item }}")], **each(*"123")}
    made = workflow(builder, loop, post("z", **{"if": "{{ steps.all[1].a }}"}))
    failed = settled(builder, ledger, run(builder, made))
    assert 'The result of step "a", item 2, was lost' in failed.error
    for text in ("steps.all", "steps.all[].a.id", "to_string(steps.all)", "steps.all == `[]`"):
        republish(builder, made, loop, output=f"{{{{ {text} }}}}")
        assert "was lost" in resume(builder, failed).error, text
    gives = {
        "steps.all[0].a.id": "1",
        "length(steps.all)": 3,
        "steps.all || 'some'": "some",
        "steps.all[].not_null(a.id, '?')": ["1", "?", "3"],
    }
    republish(builder, made, loop, output=[f"{{{{ {text} }}}}" for text in gives])
    assert (resume(builder, failed).output, ledger.posted) == ([*gives.values()], list("123"))


def careful_script(tool, arguments):
    code = (
        f"call_tool('crm_post', {{'name': 'x'}})\ntry:\n  got = call_tool('{tool}', {arguments})\n"
        "except Exception:\n  got = 'caught'\ncall_tool('crm_post', {'name': 'y'})\ngot"
    )
    return {"id": "script", "code": code, "tools": sorted({"crm_post", tool})}


@pytest.mark.parametrize(
    ("happened", "posted", "output"), [(True, "xay", "lost"), (False, "xaay", {"id": "A"})]
)
def test_a_script_cannot_catch_an_unknown_outcome(builder, ledger, happened, posted, output):
    ledger.lost, script = {"a"}, careful_script("crm_post", {"name": "a"})
    failed = run(builder, workflow(builder, script, output="{{ steps.script || 'lost' }}"))
    assert (failed.status, ledger.posted) == ("failed", ["x", "a"])
    done = settled(builder, ledger, failed, happened=happened)
    assert (done.output, ledger.posted) == (output, list(posted))


@pytest.mark.parametrize("inner", ["workflow", "agent"])
def test_a_script_also_stops_at_a_doubt_within_what_it_calls(builder, crm, ledger, model, inner):
    write, ledger.lost = call("crm_post", {"name": "a"}), {"a"}
    if inner == "agent":
        make.agent(builder, crm, slug="inner")
        model.script(write, say("I am not sure."), write, say("Done"))
    else:
        workflow(builder, post("a"), name="Inner")
    script = careful_script(f"{inner}_inner", {"message": "Hi"} if inner == "agent" else {})
    failed = run(builder, workflow(builder, script))
    assert (failed.status, ledger.posted) == ("failed", ["x", "a"])
    done = settled(builder, ledger, failed, happened=False)
    assert (done.status, ledger.posted) == ("succeeded", list("xaay"))
