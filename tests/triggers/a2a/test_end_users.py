"""End-user connections: each caller is an identity of their own."""

import io
import logging
import time
from decimal import Decimal

import pytest
from django.core.management import call_command
from django.test import Client

from accounts.members import change_member
from accounts.models import AuditEntry, Level, Member, User
from accounts.sharing import share, unshare
from accounts.tokens import issue_token
from agents.costs.budgets import set_budget
from agents.models import LanguageModel
from approvals.models import Pause
from connections.client import close_all
from connections.models import Connection
from connections.narrow_shares import ThroughAgent, share_narrowly
from connections.servers import set_organization_account
from core.errors import Refused
from core.event_loop import wait_for
from runs.models import Conversation, Run
from tests.support import a2a, make, oauth, workflows
from tests.support.a2a import Bare, connect_path, message, state
from tests.support.authorization_server import AuthorizationServer
from tests.support.model_server import call, calls, say
from tests.support.resources import resource
from tools.embedded.models import Memory
from tools.models import Artifact, ToolCall
from tools.resources.models import Resource
from tools.servers.sync import listing_accounts, sync_server
from triggers.a2a import pages
from triggers.a2a.tasks import erase_callers_without_a_channel
from triggers.firing.start import fire_by_hand
from triggers.lifecycle.actions import change_trigger, hand_over_trigger, switch_on

LABEL = "ada@customer.example (outside caller)"


@pytest.fixture
def open_channel(builder, issuer, account):
    provider = issuer.trusted_by(builder.organization)
    return lambda *toolsets, **options: a2a.channel(
        builder, make.agent(builder, *toolsets, shared=False, **options), provider, end_users=True
    )


@pytest.fixture
def channel(open_channel, crm):
    return open_channel(crm, "service:agent-memory")


@pytest.fixture
def ada(issuer):
    return Bare(issuer.token("ada", email="ada@customer.example"))


@pytest.fixture
def waiting(channel, ada, model):
    """Ada's task, which needs her account."""
    model.script(call("crm_whoami"), say("Done."))
    return ada.send("Who am I?")


@pytest.fixture
def connected(waiting, ada, model, upstream):
    Client().post(connect_path(waiting), {"key": "service-key"})
    assert state(ada.get(waiting)) == "completed"
    model.reset()
    upstream.reset()


def received(upstream):
    return [each.credential for each in upstream.calls]


def test_a_wrong_key_keeps_the_link_and_the_right_one_uses_it_up(waiting, ada, client, upstream):
    path = connect_path(waiting)
    assert LABEL in client.get(path).text
    assert "did not accept this key" in client.post(path, {"key": "wrong"}).text
    assert "Your task goes on" in client.post(path, {"key": "service-key\n"}, follow=True).text
    client.post(path, {"key": "teammate-key"})
    assert (state(ada.get(waiting)), received(upstream)) == ("completed", ["service-key"])


def test_a_link_expires_and_the_task_then_gives_a_new_one(
    waiting, ada, client, monkeypatch, issuer
):
    path, later = connect_path(waiting), time.time() + 16 * 60
    monkeypatch.setattr(time, "time", lambda: later)
    assert client.post(path, {"key": "service-key"}).status_code == 404
    assert client.get(connect_path(ada.get(waiting))).status_code == 200


def test_a_link_takes_no_post_from_another_site_and_stays_out_of_logs_and_prompts(
    waiting, model, caplog, client
):
    caplog.set_level(logging.DEBUG)
    path = connect_path(waiting)
    assert Client(enforce_csrf_checks=True).post(path, {"key": "service-key"}).status_code == 403
    assert client.get(path[:-3] + "/").status_code == 404
    signature = path[-20:-3]
    assert "/connect/" in caplog.text
    assert signature not in caplog.text + str([each.body for each in model.requests])


def test_a_link_is_no_place_to_guess_keys(waiting, client, monkeypatch):
    monkeypatch.setattr(pages, "TRIES", "1/m")
    client.post(connect_path(waiting), {"key": "wrong"})
    assert "Too many tries" in client.post(connect_path(waiting), {"key": "service-key"}).text


def test_a_caller_spends_the_owners_budget_and_is_not_told_whose_it_is(
    channel, ada, builder, model
):
    set_budget("operator", builder, Decimal(0))
    assert "A budget applies, and the model has no price." in str(ada.send("Hello"))
    LanguageModel.objects.update(input_usd=1, output_usd=1)
    task = ada.send("Hello")
    assert "A monthly budget is used up." in str(task) and str(builder) not in str(task)


def test_a_caller_may_decline_to_connect(waiting, ada, client, upstream):
    assert "Declined" in client.post(connect_path(waiting), {"decline": ""}, follow=True).text
    assert (state(ada.get(waiting)), received(upstream)) == ("completed", [])


def test_a_refused_key_is_renewed_through_a_link(connected, ada, model, client, upstream):
    Connection.objects.exclude(owner__sponsor=None).update(was_refused=True)
    model.script(call("crm_whoami"), say("Done."))
    task = ada.send("Again")
    client.post(connect_path(task), {"key": "teammate-key"})
    assert (state(ada.get(task)), received(upstream)) == ("completed", ["teammate-key"])


def test_a_second_account_on_a_server_replaces_the_first(connected, crm):
    caller = Member.identities.exclude(sponsor=None).get()
    second = make.connection(caller, crm, "teammate-key")
    assert list(Connection.objects.restrict(caller)) == [second]


def test_oauth_is_finished_only_in_the_browser_that_opened_the_link(
    open_channel, builder, ada, model, signed_in, client
):
    with AuthorizationServer() as provider:
        server = oauth.oauth_server(builder, provider.upstream.url, "Mail")
        sync_server(server, oauth.connect(signed_in(builder), server))
        open_channel(server)
        model.script(call("mail_whoami"), say("Done."))
        task, provider.account = ada.send("Who am I?"), "ada"
        callback = oauth.approve(client.post(connect_path(task)))
        Client().get(callback)
        signed_in(builder).get(callback)
        assert state(ada.get(task)) == "auth_required"
        assert "Your task goes on" in client.get(callback, follow=True).text
        assert state(ada.get(task)) == "completed"
        assert [provider.upstream.keys[each] for each in received(provider.upstream)] == ["ada"]
        assert client.get("/connections/").url.startswith("/accounts/login/")
        wait_for(close_all())


@pytest.mark.parametrize("lent", ["shared", "narrowly", "as the organization's account", "pinned"])
def test_a_caller_never_reaches_a_members_connection(
    lent, open_channel, builder, organization, crm, account, ada, model, upstream
):
    channel = open_channel(crm, pin=account if lent == "pinned" else None)
    if lent == "narrowly":
        agent = channel.agent
        through = ThroughAgent(agent.key, agent.name, str(agent.published_id))
        share_narrowly(builder, account, organization, through)
    else:
        share(builder, account, organization, Level.RUN)
    if lent == "as the organization's account":
        set_organization_account(builder, crm, account)
    model.script(call("crm_whoami"), say("I cannot."))
    assert state(ada.send("Who am I?")) == ("completed" if lent == "pinned" else "auth_required")
    assert received(upstream) == []


@pytest.mark.parametrize("first", ["agent", "workflow"])
def test_nested_agents_and_workflows_ask_for_and_use_the_callers_account(
    first, open_channel, builder, crm, ada, model, client, upstream
):
    helper = make.agent(builder, crm, name="Helper", shared=False)
    flow = workflows.workflow(builder, workflows.WHOAMI, name="who", shared=False)
    open_channel(helper, flow)
    delegate = [call("agent_helper", {"message": "Who?"}), call("crm_whoami"), say("Ada.")]
    steps = (
        [*delegate, call("workflow_who")] if first == "agent" else [call("workflow_who"), *delegate]
    )
    model.script(*steps, say("Done."))
    task = ada.send("Who am I?")
    client.post(connect_path(task), {"key": "service-key"})
    assert (state(ada.get(task)), received(upstream)) == ("completed", ["service-key"] * 2)


def test_a_caller_runs_only_what_the_agent_selects_while_the_owner_still_may(
    open_channel, builder, teammate, organization, ada, model
):
    prices = resource(teammate, "datastore", "Prices", run=[builder])
    resource(builder, "datastore", "Salaries", run=[organization])
    open_channel(prices, "service:datastore")
    reads = [("datastore_get", {"key": "a", "resource": each}) for each in ("prices", "salaries")]
    model.script(calls(*reads), say("Done."))
    ada.send("Look")
    assert [each.status for each in ToolCall.objects.order_by("key")] == ["succeeded", "failed"]
    caller = Run.objects.get().run_as
    assert list(Resource.objects.restrict(caller)) == [prices]
    assert not Resource.objects.restrict(caller, Level.MANAGE)
    unshare(teammate, prices, builder)
    assert not Resource.objects.restrict(caller)


def test_a_caller_reaches_the_resource_that_a_workflows_step_names(
    open_channel, builder, ada, model
):
    prices, _ = (resource(builder, "datastore", name) for name in ("Prices", "Salaries"))
    step = {"id": "get", "tool": "datastore_get", "arguments": {"key": "a", "resource": "prices"}}
    open_channel(workflows.workflow(builder, step, name="look"))
    model.script(call("workflow_look"), say("Done."))
    ada.send("Look")
    assert ToolCall.objects.get(name="datastore_get").status == "succeeded"
    assert list(Resource.objects.restrict(Run.objects.get().run_as)) == [prices]


def test_a_call_without_a_verified_identity_is_rejected(channel, issuer, builder):
    body = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "SendMessage",
        "params": {"message": message("Hi")},
    }
    for token in (None, issuer.token(aud="other"), issuer.token(exp=1)):
        assert Bare(token).post(body).status_code == 401
    change_trigger(
        builder, channel, name="A", settings=channel.settings, secrets={}, identity_provider=None
    )
    assert (Bare().post(body).status_code, channel.state) == (401, "off")
    with pytest.raises(Refused, match="need an identity provider"):
        switch_on(builder, channel)
    assert not Run.objects.exists()


def test_callers_cannot_list_read_continue_or_cancel_each_others_tasks(waiting, issuer, ada, model):
    # The same address is not the same caller.
    other = Bare(issuer.token("bo", email="ada@customer.example"))
    answers = [
        other.call(e, id=waiting["id"]) for e in ("GetTask", "CancelTask", "SubscribeToTask")
    ]
    errors = [*(each["error"] for each in answers), other.refusal("Hi", taskId=waiting["id"])]
    assert [each["code"] for each in errors] == [-32001] * 4
    first_id = waiting["history"][0]["messageId"]
    own = other.send("Hi", contextId=waiting["contextId"], messageId=first_id)
    assert own["id"] != waiting["id"] and "Who am I?" not in str(model.requests[-1].body)
    assert state(ada.get(waiting)) == "auth_required"
    assert [each["id"] for each in other.call("ListTasks")["result"]["tasks"]] == [own["id"]]


@pytest.mark.parametrize("is_named", [False, True])
def test_the_owner_or_a_named_approver_decides_a_callers_approval(
    is_named, connected, ada, builder, teammate, crm, model, upstream, signed_in
):
    decider, other = (teammate, builder) if is_named else (builder, teammate)
    crm.tools.get(name="delete_contact").approvers.set([teammate] if is_named else [])
    model.script(call("crm_delete_contact", {"id": "7"}), say("Gone."))
    task = ada.send("Delete it.")
    address = f"/approvals/{Pause.objects.pending().get().pk}/approve/"
    assert LABEL in signed_in(decider).get("/approvals/").text
    assert signed_in(other).post(address).status_code == 404
    signed_in(decider).post(address)
    assert (state(ada.get(task)), received(upstream)) == ("completed", ["service-key"])


def test_nothing_goes_on_once_the_owner_has_left(connected, ada, admin, builder, model, upstream):
    model.script(call("crm_delete_contact", {"id": "7"}), say("Gone."))
    ada.send("Delete it.")
    change_member(admin, builder, role="member", is_active=False)
    assert not Pause.objects.pending().exists()
    assert make.work(Run.objects.latest("created_at")).is_finished and received(upstream) == []


def test_monitor_names_a_caller_who_is_no_member_and_lends_nothing(
    connected, admin, builder, crm, account, signed_in
):
    run, console = Run.objects.get(), signed_in(admin)
    assert LABEL in console.get("/monitor/").text
    assert "Who am I?" not in signed_in(builder).get(f"/monitor/{run.pk}/", follow=True).text
    call_command("export", "acme", stdout=(exported := io.StringIO()))
    listings = [
        console.get("/admin/members/").text,
        signed_in(builder).get("/share/agent/sales-assistant/").text,
        signed_in(builder).get("/connections/").text,
        exported.getvalue(),
    ]
    assert all(builder.email in each for each in listings)
    assert not any(word in each for each in listings for word in ("ada@", "callers.invalid"))
    assert signed_in(run.run_as).get("/").url.startswith("/accounts/login/")
    with pytest.raises(Refused):
        issue_token(admin, run.run_as, "Mine")
    account.delete()
    assert listing_accounts(crm) == [None]


def test_only_the_owner_fires_it_by_hand_and_its_page_says_whose_accounts_it_uses(
    channel, builder, teammate, signed_in
):
    share(builder, channel, teammate, Level.RUN)
    with pytest.raises(Refused, match="Only its creator"):
        fire_by_hand(teammate, channel, {"message": "Hi"})
    page = signed_in(builder).get("/triggers/partners/").text
    assert "Each caller’s own" in page and "builder account" not in page


@pytest.mark.parametrize("how", ["by the owner", "by an admin", "with the agent", "on hand-over"])
def test_a_forgotten_caller_leaves_nothing_behind(
    how, connected, channel, ada, admin, builder, account, model, signed_in
):
    model.script(
        calls(
            ("agent-memory_remember", {"key": "name", "text": "Ada"}),
            ("artifacts_write_artifact", {"name": "a.txt", "content": "a"}),
            ("crm_delete_contact", {"id": "7"}),
        )
    )
    ada.send("Go")
    kept = (Run, Conversation, ToolCall, Pause, Artifact, Memory)
    assert all(each.objects.exists() for each in kept)
    caller = channel.outside_callers.get()
    if how == "by the owner":
        assert LABEL in signed_in(builder).get("/triggers/partners/callers/").text
        signed_in(builder).post(f"/triggers/partners/callers/{caller.pk}/forget/")
    elif how == "by an admin":
        signed_in(admin).post(f"/admin/outside-callers/{caller.pk}/forget/")
    else:
        erase_callers_without_a_channel()
        assert all(each.objects.exists() for each in kept)
        channel.agent.delete() if how == "with the agent" else hand_over_trigger(
            admin, channel, admin
        )
        erase_callers_without_a_channel()
    assert not any(each.objects.exists() for each in kept)
    assert list(Connection.objects.all()) == [account]
    assert User.objects.count() == Member.identities.count() == 2
    was_audited = AuditEntry.objects.filter(action="trigger.caller_forgotten").exists()
    assert was_audited == how.startswith("by")
