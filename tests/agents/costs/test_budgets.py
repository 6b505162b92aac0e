from datetime import UTC, datetime
from decimal import Decimal
from uuid import uuid4

import pytest
from django.utils import timezone

from accounts.members import set_team_members
from agents.conversations import send_message, start_conversation, stop_conversation
from agents.costs.budgets import reserve, set_budget
from agents.coworker import coworker_of
from agents.models import Budget, DailyUsage, LanguageModel, Reservation
from agents.tasks import review_budgets
from core.money import from_units
from runs.events import append_event
from runs.lifecycle import claim_run, sweep_runs
from runs.models import Event, Run
from tests.support import make, workflows
from tests.support.model_server import Hold, Tokens, call, say
from tests.support.triggers import trigger
from tests.support.waiting import wait_for_status, wait_until
from triggers.schedule.tasks import fire_schedules

pytestmark = pytest.mark.postgres

DOLLAR = Tokens(800, 100)


@pytest.fixture(autouse=True)
def a_dollar_a_turn(priced):
    priced.respond_with(lambda request: say("Done.", tokens=DOLLAR))


@pytest.fixture
def clock(monkeypatch):
    def set_to(*moment):
        monkeypatch.setattr(timezone, "now", lambda: datetime(*moment, tzinfo=UTC))

    return set_to


def budget(subject, dollars):
    set_budget("operator", subject, Decimal(dollars))
    return Budget.objects.get(pk=subject.pk)


def send(member, agent):
    return send_message(start_conversation(member, agent, "chat"), "Hello")


@pytest.mark.parametrize("kind", ["team", "member", "agent"])
def test_a_budget_stops_new_turns_at_100_percent_until_it_is_raised(
    builder, teammate, team, agent, priced, kind
):
    subject = {"team": team, "member": builder, "agent": agent}[kind]
    make.chat(builder, agent)
    budget(subject, 2)
    assert make.chat(builder, agent).status == "succeeded"
    refused = make.chat(builder, agent)
    assert f"The monthly budget of the {kind} “{subject}” is used up" in refused.error
    assert (len(priced.requests), refused.cost_usd) == (2, 0)
    assert make.chat(teammate, make.agent(teammate, name="Other")).status == "succeeded"
    budget(subject, "2.5")
    assert make.chat(builder, agent).status == "succeeded"
    assert not Reservation.objects.exists()


def test_a_member_of_two_teams_needs_room_in_both_and_leaving_refunds_nothing(builder, team, agent):
    other = builder.organization.teams.create(slug="support", name="Support")
    set_team_members("operator", other, [builder])
    budget(team, 10), budget(other, 1)
    make.chat(builder, agent)
    assert "“Support”" in make.chat(builder, agent).error
    set_team_members("operator", other, [])
    assert make.chat(builder, agent).status == "succeeded"
    assert {each.progress for each in Budget.objects.all()} == {"$2.00 of $10.00", "$1.00 of $1.00"}


def test_a_delegated_turn_counts_against_the_callers_budget_and_its_own(builder, agent, priced):
    lead = make.agent(builder, agent, name="Lead")
    budget(lead, 2), budget(agent, 1)
    delegate = call(f"agent_{agent.slug}", {"message": "Help"}, tokens=DOLLAR)
    priced.script(delegate)
    assert "“Lead” is used up" in make.chat(builder, lead).error
    budget(lead, 10)
    priced.script(delegate)
    assert f"“{agent}” is used up" in make.chat(builder, lead).error
    assert len(priced.requests) == 3


def test_a_schedule_over_its_budget_works_again_next_month(builder, agent, clock):
    clock(2027, 3, 29)
    step = {"id": "ask", "agent": agent.slug, "message": "Hello"}
    daily = {"cron": "0 9 * * *", "timezone": "UTC", "inputs": {}}
    schedule = trigger(builder, "schedule", workflows.workflow(builder, step), settings=daily)
    budget(schedule, 1)

    def run_on(*day):
        clock(*day, 9, 1)
        fire_schedules()
        return make.work(Run.objects.latest("created_at"))

    assert run_on(2027, 3, 30).cost_usd == 1
    assert f"budget of the trigger “{schedule}” is used up" in run_on(2027, 3, 31).error
    assert run_on(2027, 4, 1).status == "succeeded"
    assert Budget.objects.get().progress == "$1.00 of $1.00"


def test_a_budget_refuses_a_model_without_a_price_and_estimates_a_turn_without_usage(
    builder, agent, priced
):
    budget(builder, 100)
    priced.script(say("No usage comes with this.", usage_chunks=0))
    assert make.chat(builder, agent).cost_usd is None
    assert Budget.objects.get().used > 0
    LanguageModel.objects.update(input_usd=None, output_usd=None)
    assert "the price of the model “Stand-in” is unknown" in make.chat(builder, agent).error
    assert len(priced.requests) == 1


def test_a_budget_of_0_does_not_promise_next_month(builder, agent, priced):
    budget(agent, 0)
    assert make.chat(builder, agent).error.endswith("is used up. An admin can raise it.")
    assert not priced.requests


def test_admins_and_the_owner_are_warned_once_at_80_percent_and_once_at_100(
    admin, builder, teammate, agent, mailoutbox, signed_in
):
    def mails_after(turns):
        mailoutbox.clear()
        for _ in range(turns):
            make.chat(teammate, agent)
            review_budgets()
        return [(each.to[0], each.subject.partition("” ")[2]) for each in mailoutbox]

    budget(agent, "2.5")
    assert mails_after(1) == []
    assert mails_after(1) == [(each.email, "has reached 80%") for each in (admin, builder)]
    review_budgets()
    assert len(mailoutbox) == 2 and "$2.00 of $2.50" in mailoutbox[0].body
    shown = ["is 80% used" in signed_in(each).get("/").text for each in (admin, builder, teammate)]
    assert shown == [True, True, False]
    assert mails_after(2) == [(each.email, "is used up") for each in (admin, builder)]
    budget(agent, 5)
    assert mails_after(1) == [(each.email, "has reached 80%") for each in (admin, builder)]


def test_runs_started_together_do_not_slip_past_a_budget(builder, team, agent, priced, worker):
    priced.respond_with(lambda request: say("One two.", tokens=DOLLAR, pace=0.02))
    budget(team, 5), budget(builder, 1000)
    runs = [send(builder, agent) for _ in range(15)]
    ends = [wait_for_status(run, "succeeded", "failed").status for run in runs]
    assert (ends.count("succeeded"), len(priced.requests)) == (5, 5)
    assert all("“Sales” is used up" in run.error for run in runs if run.status == "failed")


def test_a_turn_waits_for_reserved_room_which_stop_gives_back(builder, agent, priced, worker):
    budget(builder, 5)
    priced.script(say("One two three.", hold=(hold := Hold())))
    first = send(builder, agent)
    hold.wait()
    second, third = (wait_for_status(send(builder, agent), "running") for _ in range(2))
    stop_conversation(third.conversation)
    assert len(priced.requests) == 1
    stop_conversation(first.conversation)
    wait_for_status(second, "succeeded")
    wait_until(lambda: not Reservation.objects.exists())
    assert len(priced.requests) == 2 and Budget.objects.get().used > 10**9


def test_turns_run_together_while_a_budget_has_room(builder, agent, priced, worker):
    budget(builder, 10_000)
    holds = [Hold() for _ in range(3)]
    priced.script(*(say("One two.", hold=hold) for hold in holds))
    runs = [send(builder, agent) for _ in holds]
    for hold in holds:
        hold.wait()
    for hold in holds:
        hold.release()
    assert [wait_for_status(run, "succeeded").cost_usd > 0 for run in runs] == [True] * 3


def test_a_first_turn_of_coworker_reserves_for_its_prompt_and_not_a_full_context(
    builder, agent, priced, worker
):
    budget(builder, 100)
    make.chat(builder, agent)
    priced.script(say("One two.", hold=(hold := Hold())))
    run = send(builder, coworker_of(builder.organization_id))
    hold.wait()
    reserved = from_units(Reservation.objects.get().amount)
    hold.release()
    wait_for_status(run, "succeeded")
    assert 32 < reserved < 40  # the longest reply costs $32, and a full context $128


def test_a_crash_frees_its_reservation_and_leaves_the_runs_cost_unknown(builder, agent):
    held = budget(builder, 5)
    crashed = claim_run(send(builder, agent).pk)
    assert reserve([held.pk], uuid4(), crashed, lambda each: each.limit) is None
    append_event(crashed, Event.Kind.TEXT, turn="1", text="Half")
    assert reserve([held.pk], uuid4(), crashed, lambda each: 1) == held.pk
    Run.objects.update(due_at=timezone.now())
    sweep_runs()
    make.work(crashed)
    assert (crashed.status, crashed.cost_usd) == ("succeeded", None)
    review_budgets()
    assert not Reservation.objects.exists()


def test_a_turn_that_was_in_flight_when_a_budget_was_set_counts(builder, agent):
    make.chat(builder, agent)
    budget(builder, 5)
    DailyUsage.objects.update(cost_usd=2)
    review_budgets()
    assert Budget.objects.get().progress == "$2.00 of $5.00"
