"""Allowing a tool for a chat, and deciding several calls at once."""

import pytest

from agents.conversations import send_message
from approvals.cards import render_card
from approvals.models import Pause
from approvals.pauses import allow_for_chat, reject
from connections.actions import store_api_key
from core.errors import Refused
from tests.support import make
from tests.support.calls import call_tool
from tests.support.model_server import call, calls, say
from tools.calls import gates
from tools.tool_settings import change_tool_setting

OFFER = "Allow this tool for this chat"


def delete(contact):
    return "crm_delete_contact", {"id": contact}


@pytest.fixture
def account(builder, crm):
    return make.connection(builder, crm)


@pytest.fixture
def assistant(builder, crm, account):
    return make.agent(builder, crm)


@pytest.fixture
def choose(admin, builder, crm, monkeypatch):
    """Makes delete_contact ask for a cause other than the default."""

    def choose(cause):
        tool = crm.tools.get(name="delete_contact")
        if cause == "rule":
            monkeypatch.setattr(gates, "_approval_rules", [lambda *call: "It is a Friday."])
        elif cause == "approvers":
            change_tool_setting(admin, tool, approvers=[builder])
        else:
            change_tool_setting(admin, tool, approval=cause)

    return choose


@pytest.fixture
def allowed(builder, assistant, model):
    """A finished run, in whose chat the tool was allowed."""
    model.script(call(*delete("1")), say("Gone."))
    run = make.chat(builder, assistant)
    allow_for_chat(builder, run.pauses().get())
    assert make.work(run).status == "succeeded"
    return run


def delete_again(run, model, **fields):
    model.script(call(*delete("2")), say("Gone too."))
    return make.work(send_message(run.conversation, "And the next", **fields))


def test_allowing_a_tool_covers_its_waiting_and_later_calls_in_that_chat_alone(
    builder, assistant, model, upstream, signed_in
):
    model.script(calls(delete("a"), delete("b")), say("Gone."))
    run = make.chat(builder, assistant)
    first = run.pauses().first()
    assert OFFER in render_card(first, builder)
    card = signed_in(builder).post(f"/approvals/{first.pk}/allow/").text
    assert "allowed for this chat" in card
    assert make.work(run).status == delete_again(run, model).status == "succeeded"
    assert [each.arguments["id"] for each in upstream.calls] == ["a", "b", "2"]
    model.script(call(*delete("3")))
    assert make.chat(builder, assistant).status == "waiting"


def test_ask_again_takes_it_back(allowed, builder, model, signed_in):
    signed_in(builder).post(f"/approvals/{allowed.pauses().get().pk}/ask-again/")
    assert delete_again(allowed, model).status == "waiting"


def test_it_does_not_cover_another_account(allowed, builder, account, model):
    store_api_key(builder, account, "teammate-key")
    assert delete_again(allowed, model).status == "waiting"


def test_it_does_not_cover_another_speaker_in_a_thread(allowed, model):
    assert delete_again(allowed, model, started_by="A visitor").status == "waiting"


@pytest.mark.parametrize("cause", ["required", "public", "approvers", "rule"])
def test_it_is_neither_offered_nor_honoured_where_more_than_the_default_asks(
    allowed, builder, model, choose, cause
):
    choose(cause)
    pause = delete_again(allowed, model).pauses().get()
    card = render_card(pause, builder)
    assert OFFER not in card
    assert ("It is a Friday." in card) == (cause == "rule")
    with pytest.raises(Refused, match="its own approval"):
        allow_for_chat(builder, pause)


def test_a_waiting_card_stops_offering_it_once_an_admin_has_chosen(
    builder, assistant, model, choose
):
    model.script(call(*delete("1")))
    run = make.chat(builder, assistant)
    choose("required")
    assert OFFER not in render_card(run.pauses().get(), builder)


@pytest.mark.parametrize(("chat", "ask"), [("", None), ("a chat", "required")])
def test_it_is_not_offered_outside_a_chat_or_where_a_step_asks(builder, account, chat, ask):
    call_tool(make.context(builder, chat=chat), *delete("1"), ask=ask)
    assert OFFER not in render_card(Pause.objects.get(), builder)


@pytest.mark.parametrize(("decision", "status"), [("approve", "APPROVED"), ("reject", "REJECTED")])
def test_the_inbox_decides_the_ticked_calls_and_tells_of_one_that_was_too_late(
    approval, builder, signed_in, decision, status
):
    late, first, second, unticked = (approval(key=str(number)) for number in range(4))
    reject("A colleague", late)
    form = {"decision": decision, "chosen": [late.pk, first.pk, second.pk], "reason": "Checked"}
    shown = signed_in(builder).post("/approvals/decide/", form, follow=True).text
    assert "2 calls." in shown and "it was rejected by A colleague" in shown
    assert set(Pause.objects.filter(status=status, reason="Checked")) == {first, second}
    assert Pause.objects.pending().get() == unticked


def test_the_inbox_decides_nothing_that_is_someone_elses(approval, builder, teammate, signed_in):
    pause = approval(approvers=[teammate])
    for chosen in ([pause.pk], ["no id"], []):
        form = {"decision": "approve", "chosen": chosen}
        shown = signed_in(builder).post("/approvals/decide/", form, follow=True).text
        assert "Nothing was decided" in shown
    assert Pause.objects.pending().exists()
