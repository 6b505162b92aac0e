from importlib import import_module
from urllib.parse import urlsplit

import pytest
from django.apps import apps

from accounts.audit import OPERATOR
from accounts.members import change_member
from accounts.models import AuditEntry, Level
from accounts.sharing import share, unshare
from agents.chat.actions import delete_conversation
from agents.conversations import stop_conversation
from approvals.cards import render_card
from approvals.models import Pause
from approvals.pauses import approve
from approvals.public_links import public_link
from connections.actions import delete_connection, reconnect_with_key
from connections.servers import delete_server
from tests.support import make
from tests.support.model_server import call, say
from tools.tasks import reassign_calls
from tools.tool_settings import change_tool_setting


@pytest.fixture
def account(builder, teammate, crm):
    made = make.connection(builder, crm)
    share(builder, made, teammate, Level.RUN)
    return made


@pytest.fixture
def assistant(builder, crm, account):
    return make.agent(builder, crm)


@pytest.fixture
def set_tool(crm):
    return lambda **setting: change_tool_setting(
        OPERATOR, crm.tools.get(name="delete_contact"), **setting
    )


@pytest.fixture
def waiting(teammate, assistant, model):
    def start():
        model.script(call("crm_delete_contact", {"id": "contact-7"}))
        model.respond_with(lambda request: say("Noted."))
        run = make.chat(teammate, assistant)
        return run, run.pauses().get()

    return start


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ("switched off", "An admin has switched the tool off."),
        ("unlisted", "Its server no longer lists the tool."),
        ("server deleted", "Its server was deleted."),
        ("server unshared", "The tool is no longer available to teammate"),
        ("agent unshared", "The agent that made the call is no longer available"),
        ("connection deleted", "is no longer available to teammate"),
        ("connection unshared", "is no longer available to teammate"),
        ("another key", "The tool or its connection changed"),
    ],
)
def test_the_decider_is_told_at_once_that_an_approved_call_did_not_run_and_why(
    waiting, set_tool, request, admin, builder, crm, account, assistant, upstream, change, told
):
    set_tool(approvers=[admin])
    run, pause = waiting()
    {
        "switched off": lambda: set_tool(enabled=False),
        "unlisted": lambda: crm.tools.update(listed=False),
        "server deleted": lambda: delete_server(builder, crm),
        "server unshared": lambda: unshare(builder, crm, crm.organization),
        "agent unshared": lambda: unshare(builder, assistant, crm.organization),
        "connection deleted": lambda: delete_connection(builder, account),
        "connection unshared": lambda: unshare(builder, account, run.run_as),
        "another key": lambda: reconnect_with_key(builder, account, "teammate-key"),
    }[change]()
    client = request.getfixturevalue("signed_in")(admin)
    card = client.post(f"/approvals/{pause.pk}/approve/").text
    assert "The call did not run." in card and told in card
    make.work(run)
    assert (upstream.calls, run.calls().get().status) == ([], "refused")
    assert told in client.get("/approvals/").text


def test_a_call_said_not_to_run_stays_so_when_its_tool_returns(waiting, set_tool, upstream, client):
    set_tool(approval="public")
    run, pause = waiting()
    set_tool(enabled=False)
    form = {"name": "Duty manager", "decision": "approve"}
    assert "switched the tool off" in client.post(urlsplit(public_link(pause)).path, form).text
    set_tool(enabled=True)
    assert (make.work(run).status, upstream.calls) == ("succeeded", [])


@pytest.mark.parametrize("change", ["key", "stop"])
def test_a_change_between_the_approval_and_the_call_shows_on_the_card_too(
    waiting, builder, teammate, account, upstream, change
):
    run, pause = waiting()
    approve(teammate, pause)
    if change == "key":
        reconnect_with_key(builder, account, "teammate-key")
    else:
        stop_conversation(run.conversation)
    make.work(run)
    assert upstream.calls == []
    assert "The call did not run." in render_card(run.pauses().get(), teammate)


def test_entering_the_same_key_again_changes_nothing(waiting, builder, teammate, account, upstream):
    run, pause = waiting()
    reconnect_with_key(builder, account, "builder-key")
    approve(teammate, pause)
    make.work(run)
    assert [each.account for each in upstream.calls] == ["builder"]
    assert "did not run" not in render_card(run.pauses().get(), teammate)


@pytest.mark.parametrize("successor", ["named after", "named before", "nobody"])
def test_calls_that_wait_for_nobody_go_to_the_tools_present_approvers(
    waiting, set_tool, admin, builder, teammate, signed_in, upstream, successor
):
    change_member(OPERATOR, builder, role="admin", is_active=True)
    set_tool(approvers=[admin])
    run, pause = waiting()
    if successor == "named before":
        set_tool(approvers=[builder])
        assert run.pauses().get().deciders() == [admin]
    change_member(OPERATOR, admin, role="admin", is_active=False)
    if successor == "named before":
        reassign_calls()
    else:
        set_tool(approvers=[builder] if successor == "named after" else [])
    signed_in(teammate if successor == "nobody" else builder).post(
        f"/approvals/{pause.pk}/approve/"
    )
    assert (make.work(run).status, len(upstream.calls)) == ("succeeded", 1)


def test_deleting_a_conversation_leaves_only_who_decided_on_which_tool_and_when(
    waiting, set_tool, admin, signed_in
):
    set_tool(approvers=[admin])
    run, pause = waiting()
    approve(admin, pause)
    delete_conversation(make.work(run).conversation)
    assert "contact-7" not in repr([*Pause.objects.values(), *AuditEntry.objects.values()])
    shown = signed_in(admin).get(f"/approvals/{pause.pk}/").text
    assert all(each in shown for each in (f"by {admin.email}", "crm_delete_contact", "were erased"))
    assert Pause.objects.get().decided_at == pause.decided_at


def test_an_upgrade_erases_the_arguments_of_conversations_deleted_earlier(waiting):
    (deleted, pause), (kept, _) = waiting(), waiting()
    delete_conversation(deleted.conversation)
    deleted.pauses().update(details=pause.details)
    import_module("approvals.migrations.0003_erase_deleted_arguments").erase_arguments(apps, None)
    assert "arguments" not in deleted.pauses().get().details
    assert kept.pauses().get().details["arguments"] == {"id": "contact-7"}
