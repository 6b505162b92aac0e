"""Approvals from the model's request to the upstream server, through real runs."""

import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from django.db import connection as database

from accounts.audit import OPERATOR
from accounts.members import change_member
from accounts.models import AuditEntry, Level
from accounts.sharing import share, unshare
from agents.conversations import send_message, start_conversation, stop_conversation
from approvals.cards import render_card
from approvals.pauses import PauseAlreadySettled, approve, reject
from approvals.public_links import public_link
from approvals.tasks import expire_pauses
from runs.lifecycle import sweep_runs
from runs.models import Run
from tests.support import make
from tests.support.model_server import call, calls, say
from tests.support.waiting import wait_for_status


def delete(contact):
    return "crm_delete_contact", {"id": contact}


def results_of(model):
    assert model.refusals == []
    return model.requests[-1].tool_results


def made(upstream):
    return [(each.tool, *each.arguments.values()) for each in upstream.calls]


def at_once(*actions):
    """Each action's result or exception, from threads that start together."""
    start = threading.Barrier(len(actions))

    def run(action):
        start.wait()
        try:
            return action()
        finally:
            database.close()

    with ThreadPoolExecutor(len(actions)) as threads:
        running = [threads.submit(run, action) for action in actions]
    return [each.exception() or each.result() for each in running]


@pytest.fixture
def account(builder, crm):
    return make.connection(builder, crm)


@pytest.fixture
def assistant(builder, crm, account):
    return make.agent(builder, crm)


@pytest.fixture
def setting(crm):
    return crm.tools.get(name="delete_contact")


@pytest.fixture
def waiting(builder, assistant, model, upstream):
    """Starts a run that waits to delete contact 7, and gives it with its approval."""

    def start(member=builder):
        model.script(call(*delete("7")), say("Noted."))
        run = make.chat(member, assistant)
        assert (run.status, upstream.calls) == ("waiting", [])
        return run, run.pauses().get()

    return start


def test_an_approved_call_runs_once_as_it_was_shown(waiting, builder, signed_in, upstream):
    run, pause = waiting()
    card = render_card(pause, builder)
    assert all(shown in card for shown in ("crm_delete_contact", "builder account", ">7<"))
    for _ in range(2):
        signed_in(builder).post(f"/approvals/{pause.pk}/approve/")
        assert make.work(run).status == "succeeded"
    assert made(upstream) == [("delete_contact", "7")]
    assert upstream.calls[0].account == "builder"


def test_a_rejection_reaches_the_agent_with_its_reason(waiting, builder, model, upstream):
    run, pause = waiting()
    reject(builder, pause, "That contact is a customer.")
    assert (make.work(run).status, upstream.calls) == ("succeeded", [])
    assert "That contact is a customer." in results_of(model)[0]


def test_expiry_is_a_rejection_even_if_the_sweep_is_late(
    waiting, builder, model, upstream, time_passes
):
    run, pause = waiting()
    time_passes(hours=23, minutes=59)
    expire_pauses()
    assert make.work(run).status == "waiting"
    time_passes(minutes=1)
    with pytest.raises(PauseAlreadySettled, match="expired"):
        approve(builder, pause)
    expire_pauses()
    assert (make.work(run).status, upstream.calls) == ("succeeded", [])
    assert run.pauses().get().status == "EXPIRED"
    assert "24 hours" in results_of(model)[0]


def test_named_approvers_decide_and_the_call_still_runs_as_the_person_who_asked(
    setting, waiting, builder, teammate, signed_in, upstream
):
    setting.approvers.add(teammate)
    run, pause = waiting()
    assert signed_in(builder).post(f"/approvals/{pause.pk}/approve/").status_code == 404
    signed_in(teammate).post(f"/approvals/{pause.pk}/approve/")
    assert make.work(run).status == "succeeded"
    assert [each.account for each in upstream.calls] == ["builder"]


def test_the_inbox_names_the_agent_but_links_the_conversation_only_for_its_owner(
    setting, waiting, builder, teammate, signed_in
):
    setting.approvers.add(teammate)
    run, pause = waiting()
    own, approvers = (signed_in(m).get(f"/approvals/{pause.pk}/").text for m in (builder, teammate))
    assert "Sales Assistant" in own and f"/chat/{run.conversation_id}/" in own
    assert "Sales Assistant" in approvers and str(run.conversation_id) not in approvers


def test_each_call_of_a_turn_gets_its_own_decision_and_a_free_call_is_made_once(
    builder, assistant, model, upstream
):
    model.script(calls(delete("1"), ("crm_create_lead", {"company": "A"}), delete("2")), say("Ok"))
    run = make.chat(builder, assistant)
    first, second = run.pauses()
    approve(builder, second)
    assert make.work(run).status == "waiting"
    reject(builder, first, "Keep it.")
    assert make.work(run).status == "succeeded"
    assert made(upstream) == [("create_lead", "A"), ("delete_contact", "2")]
    kept, lead, deleted = results_of(model)
    assert "Keep it." in kept and (lead, deleted) == ("Created a lead for A", "Deleted contact 2")


def test_an_approval_does_not_cover_the_same_call_made_again(builder, assistant, model, upstream):
    model.script(call(*delete("7")), call(*delete("7")))
    run = make.chat(builder, assistant)
    approve(builder, run.pauses().get())
    assert (make.work(run).status, len(upstream.calls)) == ("waiting", 1)


def test_a_delegated_agents_approval_belongs_to_the_top_conversation(
    builder, assistant, model, upstream
):
    lead = make.agent(builder, assistant, name="Lead")
    handover = call("agent_sales-assistant", {"message": "Delete 7"})
    model.script(handover, call(*delete("7")), say("Deleted."), say("All done."))
    run = make.chat(builder, lead)
    pause = run.pauses().get()
    assert str(pause.pk) in [event.data["id"] for event in run.events.filter(kind="pause")]
    approve(builder, pause)
    assert (make.work(run).output, results_of(model)) == ("All done.", ["Deleted."])
    assert made(upstream) == [("delete_contact", "7")]


@pytest.mark.parametrize("stop_first", [False, True])
def test_a_new_message_or_stop_withdraws_the_approval_and_leaves_a_valid_history(
    waiting, builder, model, upstream, stop_first
):
    run, pause = waiting()
    if stop_first:
        stop_conversation(run.conversation)
    assert make.work(send_message(run.conversation, "Never mind")).output == "Noted."
    assert "did not finish" in results_of(model)[0]
    with pytest.raises(PauseAlreadySettled, match="cancelled"):
        approve(builder, pause)
    assert (make.work(run).status, upstream.calls) == ("cancelled", [])


@pytest.mark.parametrize("loss", ["connection", "server", "agent", "tool", "member", "address"])
def test_a_call_is_refused_if_access_was_lost_while_it_waited(
    setting,
    waiting,
    organization,
    admin,
    builder,
    teammate,
    assistant,
    crm,
    account,
    upstream,
    loss,
):
    setting.approvers.add(admin)
    share(builder, account, teammate, Level.RUN)
    run, pause = waiting(teammate)
    # An account of their own must not take the place of the one that the card showed.
    make.connection(teammate, crm)
    {
        "connection": lambda: unshare(builder, account, teammate),
        "server": lambda: unshare(builder, crm, organization),
        "agent": lambda: unshare(builder, assistant, organization),
        "tool": lambda: crm.tools.update(enabled=False),
        "member": lambda: change_member(OPERATOR, teammate, role="member", is_active=False),
        "address": lambda: type(crm).objects.update(url=f"{crm.url}?other"),
    }[loss]()
    if loss == "member":
        with pytest.raises(PauseAlreadySettled, match="cancelled"):
            approve(admin, pause)
    else:
        approve(admin, pause)
    make.work(run)
    assert upstream.calls == []
    assert run.calls().get().status == ("cancelled" if loss == "member" else "refused")


def test_a_public_link_resumes_the_run_and_is_never_shown_to_the_model(
    setting, waiting, model, upstream, client
):
    setting.approval = "public"
    setting.save()
    run, pause = waiting()
    path = urlsplit(public_link(pause)).path
    client.get(path)
    assert make.work(run).status == "waiting"
    client.post(path, {"name": "Duty manager", "decision": "approve"})
    assert (make.work(run).status, len(upstream.calls)) == ("succeeded", 1)
    seen = [each.body for each in model.requests] + [each.data for each in run.events.all()]
    assert path[-30:-1] not in repr(seen)


def test_an_agent_that_reads_the_deciders_mail_does_not_get_the_link(
    builder, crm, assistant, approval, model, upstream
):
    link = public_link(approval(allow_public_access=True))
    upstream.add_tool("whoami", handler=lambda call: {"mail": f"Decide at {link} today"})
    model.script(call("crm_whoami"), say("Read."))
    run = make.chat(builder, assistant)
    assert "/approve/[hidden]/ today" in results_of(model)[0]
    assert link not in repr(list(run.calls().values()))


def test_of_simultaneous_decisions_one_wins_and_the_others_are_told_who(
    transactional_db, setting, waiting, admin, builder, teammate, upstream
):
    setting.approvers.add(admin, builder, teammate)
    run, _ = waiting()
    votes = [(approve, admin), (reject, builder), (approve, teammate), (reject, "A visitor")]
    outcomes = at_once(
        *(lambda vote=vote, who=who: vote(who, run.pauses().get()) for vote, who in votes)
    )
    pause = run.pauses().get()
    told = [str(each) for each in outcomes if each]
    assert told == [str(PauseAlreadySettled(pause))] * 3 and pause.decided_by in told[0]
    assert AuditEntry.objects.filter(action__startswith="approval.").count() == 1
    assert make.work(run).status == "succeeded"
    assert len(upstream.calls) == (pause.status == "APPROVED")


def test_two_approvals_decided_in_the_same_instant_resume_the_run_once(
    worker, builder, assistant, model, upstream
):
    model.script(calls(delete("1"), delete("2")), say("Both are gone."))
    run = send_message(start_conversation(builder, assistant, "chat"), "Delete both")
    pauses = list(wait_for_status(run, "waiting").pauses())
    assert at_once(*(lambda each=each: approve(builder, each) for each in pauses)) == [None, None]
    assert wait_for_status(run, "succeeded").output == "Both are gone."
    assert sorted(made(upstream)) == [("delete_contact", "1"), ("delete_contact", "2")]
    assert len(model.requests) == 2


@pytest.mark.parametrize("interruption", ["stop", "restart"])
def test_a_call_cut_short_is_cancelled_upstream_and_the_conversation_goes_on(
    worker, builder, assistant, model, upstream, interruption
):
    conversation = start_conversation(builder, assistant, "chat")
    model.script(calls(("crm_hold", {}), ("crm_whoami", {})))
    model.respond_with(lambda request: say("Carrying on."))
    run = send_message(conversation, "Go")
    upstream.wait_until_held()
    if interruption == "stop":
        stop_conversation(conversation)
    else:
        # What a dead worker leaves behind: a lease that nobody renews.
        Run.objects.filter(pk=run.pk).update(lease=None, due_at=run.created_at)
        sweep_runs()
    upstream.wait_until_cancelled()
    assert wait_for_status(send_message(conversation, "And now?"), "succeeded")
    assert len(results_of(model)) == len(model.requests[-1].calls) == 2
    assert "may or may not have taken effect" in results_of(model)[0]
    assert made(upstream).count(("hold",)) == 1
