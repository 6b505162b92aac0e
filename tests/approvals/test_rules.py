"""A tool's rule: when it asks, for how long, and whom."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.urls import reverse
from django.utils import timezone

from accounts.audit import OPERATOR
from accounts.members import add_member, change_member
from accounts.models import Level
from accounts.sharing import share
from approvals.models import Pause
from approvals.pauses import approve
from approvals.public_links import public_link
from approvals.rules import Rule, check_condition, reason_to_ask
from approvals.tasks import email_deciders, expire_pauses
from core.errors import Refused
from pinkfish.console.base import admin_url
from tests.support import make, triggers, workflows
from tests.support.calls import call_tool
from tests.support.model_server import call, say
from tools.calls.context import Ask
from tools.tool_settings import change_tool_setting
from triggers.firing.start import fire_by_hand

LARGE = "amount > `5000`"


@pytest.mark.parametrize(
    ("condition", "arguments", "asks"),
    [
        (LARGE, {"amount": 5000}, False),
        (LARGE, {"amount": 5000.01}, True),
        (LARGE, {}, True),
        (LARGE, {"amount": None}, True),
        (LARGE, {"amount": "100"}, True),
        (LARGE, {"amount": True}, True),
        (LARGE, {"amount": [1]}, True),
        ("amount > '5000'", {"amount": "10000"}, True),
        ("due < '2030-01-01'", {"due": "2031-01-01"}, False),
        ("!(amount <= `5000`)", {"amount": 1}, False),
        (f"{LARGE} || urgent", {"urgent": False}, True),
        (f"currency == 'USD' && {LARGE}", {"currency": "EUR"}, False),
        (f"currency == 'USD' && {LARGE}", {"amount": 9000}, True),
        ("account == `7`", {"account": "7"}, True),
        ("contains(`[7, 8]`, account)", {"account": "7"}, True),
        ("contains(`[7, 8]`, account)", {"account": 9}, False),
        (f"lines[?{LARGE}]", {"lines": [{"amount": 1}]}, False),
        (f"lines[?{LARGE}]", {"lines": [{"amount": 1}, {"amount": "9000"}]}, True),
        ("sum(lines[*].amount) > `5000`", {"lines": [{"amount": 1}, {"total": 9000}]}, True),
        ("to_number(amount) > `5000`", {"amount": "9,000"}, True),
        ("to_number(amount) > `5000`", {"amount": "nan"}, True),
        ("cc != `null`", {}, False),
        ("not_null(force, `false`)", {}, False),
        ("force", {}, True),
    ],
)
def test_a_call_asks_unless_its_condition_is_certainly_false(condition, arguments, asks):
    check_condition(condition)
    assert bool(reason_to_ask(condition, arguments)) is asks


@pytest.mark.parametrize("condition", ["amount > 5000", "big(amount)", "'amount' > `5`", "a" * 501])
def test_a_condition_that_cannot_work_is_refused(condition):
    with pytest.raises(Refused):
        check_condition(condition)


@pytest.fixture
def set_rule(builder, crm):
    make.connection(builder, crm)

    def set_on_lead(approval="required", approvers=None, **terms):
        tool = crm.tools.get(name="create_lead")
        rule = Rule(**terms)
        change_tool_setting(OPERATOR, tool, approval=approval, approvers=approvers, rule=rule)

    return set_on_lead


@pytest.fixture
def lead(builder):
    """Makes one call, or goes on with it."""
    context = make.context(builder)

    def make_call(ask=None):
        return call_tool(context, "crm_create_lead", {"company": "A"}, "1", ask)

    return make_call


def waiting():
    return Pause.objects.pending().get()


def test_a_condition_holds_in_a_chat_a_script_and_a_workflow(
    set_rule, builder, crm, model, upstream
):
    set_rule(when=LARGE)
    amounts = [{"company": "A", "amount": 10}, {"company": "B", "amount": 9000}, {"company": "C"}]
    for arguments in amounts:
        model.reset()
        model.script(call("crm_create_lead", arguments), say("Done."))
        make.chat(builder, make.agent(builder, crm))
        step = {"id": "lead", "tool": "crm_create_lead", "arguments": arguments}
        workflows.run(builder, workflows.workflow(builder, step))
        script = {"code": f"crm_create_lead(**{arguments})"}
        call_tool(make.context(builder), "code-execution_execute", script)
    assert [each.arguments for each in upstream.calls] == [amounts[0]] * 3
    assert [(each.details["why"], each.chat_key) for each in Pause.objects.all()] == [
        *[(f"The condition {LARGE} holds.", "")] * 3,
        *[(f"The condition {LARGE} cannot be worked out: “amount” is missing.", "")] * 3,
    ]


def test_a_step_asks_even_where_the_tools_condition_is_false(set_rule, lead):
    set_rule(when="company == 'B'")
    assert lead("required").status == "waiting"


def test_a_second_server_at_the_address_gets_the_rule(set_rule, teammate, upstream):
    set_rule(when=LARGE, by_others=True, expires_in=timedelta(hours=2))
    twin = make.server(teammate, upstream, name="Twin")
    assert twin.tools.get(name="create_lead").rule == Rule(LARGE, timedelta(hours=2), True)


def test_deciders_are_reminded_once_before_a_rules_deadline(set_rule, lead, mailoutbox):
    set_rule(expires_in=timedelta(days=4))
    lead()
    assert waiting().expires_at - timezone.now() > timedelta(days=3, hours=23)
    sent = []
    for _ in range(4):
        times = ("expires_at", "email_due_at", "remind_at")
        Pause.objects.update(**{name: F(name) - timedelta(days=1) for name in times})
        email_deciders()
        sent.append(len(mailoutbox))
    assert sent == [1, 2, 2, 2] and mailoutbox[1].subject.startswith("Reminder")
    expire_pauses()
    assert lead().summary == "Nobody decided in time, which counts as a rejection."


def test_the_person_who_asked_gets_no_button_and_no_link(
    set_rule, lead, builder, teammate, signed_in, upstream
):
    set_rule("public", [builder, teammate], by_others=True)
    lead()
    pause = waiting()
    assert signed_in(builder).post(f"/approvals/{pause.pk}/approve/").status_code == 404
    assert public_link(pause) not in signed_in(builder).get(f"/approvals/{pause.pk}/").text
    signed_in(teammate).post(f"/approvals/{pause.pk}/approve/")
    assert lead().status == "succeeded" and len(upstream.calls) == 1


def test_with_no_approvers_named_another_admin_decides(set_rule, lead, admin):
    set_rule(by_others=True)
    lead()
    assert waiting().deciders() == [admin]


def test_a_call_that_nobody_else_may_decide_is_refused(set_rule, lead, builder):
    set_rule(approvers=[builder], by_others=True)
    assert lead().status == "refused" and "An admin can name approvers" in lead().summary


def test_a_leavers_approval_never_passes_to_the_person_who_asked(
    set_rule, lead, builder, teammate, admin
):
    set_rule(approvers=[teammate], by_others=True)
    lead()
    change_member(OPERATOR, teammate, role="member", is_active=False)
    set_rule(approvers=[builder], by_others=True)
    assert waiting().deciders() == []
    set_rule(approvers=[builder, admin], by_others=True)
    assert waiting().deciders() == [admin]


@pytest.mark.parametrize(
    ("approval", "named", "author", "asked"),
    [
        ("none", [], "teammate", ["teammate"]),
        ("required", [], "builder", ["teammate"]),
        ("required", [], "teammate", ["builder", "teammate"]),
        ("required", ["admin"], "builder", ["admin", "teammate"]),
        ("required", ["teammate"], "builder", ["teammate"]),
    ],
)
def test_a_steps_approvers_decide_without_loosening_the_tools_rule(
    set_rule, lead, request, teammate, upstream, approval, named, author, asked
):
    member = request.getfixturevalue
    set_rule(approval, [member(each) for each in named])
    ask = Ask(approvers=(teammate.email,), author_id=member(author).pk)
    for decider in map(member, asked):
        assert lead(ask).status == "waiting" and waiting().deciders() == [decider]
        approve(decider, waiting())
    assert lead(ask).status == "succeeded" and len(upstream.calls) == 1


def test_a_step_whose_approvers_have_left_is_refused(set_rule, lead, organization):
    leaver = add_member(OPERATOR, organization, "leaver@example.com")
    change_member(OPERATOR, leaver, role="member", is_active=False)
    assert lead(Ask(approvers=(leaver.email,))).status == "refused"


def test_an_admin_sets_a_rule_in_the_console(admin, crm, signed_in):
    console, tool = signed_in(admin), crm.tools.get(name="create_lead")
    typed = {"approval": "required", "condition": LARGE, "deadline": "2h", "not_asker": "on"}
    for mistake, told in [
        ({"condition": "amount > 5000"}, "backticks"),
        ({"deadline": "91d"}, "90 days"),
        ({"approval": "none"}, "A rule counts only"),
    ]:
        assert told in console.post(admin_url(tool), typed | mistake).text
    console.post(admin_url(tool), typed)
    tool.refresh_from_db()
    assert tool.rule == Rule(LARGE, timedelta(hours=2), True)
    assert "Expires after 2 hours." in console.get(reverse("tools:server", args=["crm"])).text


def test_a_teammate_who_fires_a_trigger_does_not_decide_its_call(
    set_rule, builder, teammate, admin
):
    set_rule(approvers=[teammate, admin], by_others=True)
    flow = workflows.workflow(builder, workflows.LEAD, inputs=workflows.COMPANY)
    share(builder, hook := triggers.trigger(builder, "webhook", flow), teammate, Level.RUN)
    make.work(fire_by_hand(teammate, hook, {"company": "A"}))
    assert waiting().deciders() == [admin]
