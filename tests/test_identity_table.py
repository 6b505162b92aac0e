"""Who a call runs as, row by row of the identity table, judged by what the server received."""

from contextlib import closing

import httpx2
import pytest
from a2a.client import A2AClientError
from django.db.models.signals import post_save

from accounts.members import change_member
from accounts.models import Level
from accounts.sharing import share, unshare
from agents.conversations import pick_connection, send_message, start_conversation
from approvals.models import Pause
from approvals.pauses import approve
from connections.actions import delete_connection
from connections.servers import set_organization_account
from runs.models import Run
from tests.support import a2a, kinds, make, triggers, workflows
from tests.support.chat_apps import allow_replier
from tests.support.issuer import running_issuer
from tests.support.model_server import call, say
from tests.support.slack import CHANNEL, Slack
from tests.support.teams import GROUP_CHAT, THREAD, Teams
from tests.support.upstream import READ_ONLY
from tests.support.waiting import wait_for_status, wait_until
from tools.models import ToolCall
from tools.servers.sync import sync_server
from triggers.app_events.models import Poll
from triggers.app_events.tasks import start_polls
from triggers.email.addresses import address_of
from triggers.email.smtp_listener import Listener
from triggers.schedule.tasks import fire_schedules
from workflows.starting import ConnectionsNotReady

BROKEN_PIN = (
    'The connection pinned to "CRM" is no longer available. '
    "Ask your agent builder to update the pinned connection."
)


@pytest.fixture
def builders(builder, crm):
    return make.connection(builder, crm)


@pytest.fixture
def teammates(teammate, crm):
    return make.connection(teammate, crm)


@pytest.fixture
def ask(model):
    """One message that makes the agent call `whoami`, in a new conversation unless given one."""

    def send(member, agent, conversation=None, surface="chat"):
        model.reset()
        model.script(call("crm_whoami"), say("Done."))
        conversation = conversation or start_conversation(member, agent, surface)
        return make.work(send_message(conversation, "Who am I?"))

    return send


def received(upstream):
    return [each.credential for each in upstream.calls]


@pytest.mark.usefixtures("builders", "teammates")
class TestWebApp:
    @pytest.mark.parametrize("surface", ["chat", "preview"])
    def test_your_own_agent_uses_your_connection(self, builder, crm, ask, upstream, surface):
        ask(builder, make.agent(builder, crm), surface=surface)
        assert received(upstream) == ["builder-key"]

    def test_shared_agent_uses_your_connection_not_the_owners(
        self, builder, teammate, crm, ask, upstream
    ):
        ask(teammate, make.agent(builder, crm))
        assert received(upstream) == ["teammate-key"]

    def test_shared_agent_asks_someone_without_a_connection(
        self, builder, admin, crm, ask, upstream
    ):
        run = ask(admin, make.agent(builder, crm))
        assert (run.status, Pause.objects.get().title) == ("waiting", "Connection Required")
        assert received(upstream) == []

    def test_a_workflow_uses_the_connection_of_whoever_runs_it(self, builder, teammate, upstream):
        flow = workflows.workflow(builder, workflows.WHOAMI)
        for member in (builder, teammate):
            workflows.run(member, flow, surface="workflow")
        assert received(upstream) == ["builder-key", "teammate-key"]

    def test_shared_workflow_blocks_someone_without_a_connection(self, builder, admin, upstream):
        flow = workflows.workflow(builder, workflows.WHOAMI)
        with pytest.raises(ConnectionsNotReady, match="Missing connections: CRM"):
            workflows.run(admin, flow, surface="workflow")
        assert (received(upstream), Run.objects.count()) == ([], 0)

    def test_organization_account_serves_everyone(
        self, builder, teammate, admin, organization, crm, ask, upstream
    ):
        service = make.connection(builder, crm, "service-key")
        share(builder, service, organization, Level.RUN)
        set_organization_account(builder, crm, service)
        agent = make.agent(builder, crm)
        for member in (builder, teammate, admin):
            ask(member, agent)
        assert received(upstream) == ["service-key"] * 3


@pytest.mark.usefixtures("builders", "teammates")
class TestPinnedConnection:
    def test_shared_pin_runs_as_you_with_the_pinned_connection(
        self, builder, teammate, crm, builders, ask, upstream
    ):
        share(builder, builders, teammate, Level.RUN)
        run = ask(teammate, make.agent(builder, crm, pin=builders))
        assert (run.run_as, received(upstream)) == (teammate, ["builder-key"])

    @pytest.mark.parametrize("fate", ["unshared", "deleted", "for another app"])
    def test_pinned_connection_never_falls_back_to_the_runners_own(
        self, builder, teammate, crm, builders, ask, upstream, fate
    ):
        pinned = builders
        if fate == "for another app":
            pinned = make.connection(builder, make.server(builder, upstream, name="Mail"))
        if fate != "unshared":
            share(builder, pinned, teammate, Level.RUN)
        agent = make.agent(builder, crm, pin=pinned)
        if fate == "deleted":
            delete_connection(builder, pinned)
        assert ask(teammate, agent).calls().get().summary == BROKEN_PIN
        assert received(upstream) == []

    def test_pick_overrides_the_pin_for_that_conversation_only(
        self, builder, teammate, crm, builders, teammates, ask, upstream
    ):
        share(builder, builders, teammate, Level.RUN)
        agent = make.agent(builder, crm, pin=builders)
        conversation = start_conversation(teammate, agent, "chat")
        pick_connection(conversation, teammates)
        ask(teammate, agent, conversation)
        ask(teammate, agent)
        assert received(upstream) == ["teammate-key", "builder-key"]


@pytest.mark.usefixtures("builders", "teammates")
class TestSchedulesAndEvents:
    """The teammate owns the workflow and sends the mail. The builder made the trigger."""

    @pytest.fixture
    def trigger(self, site, builder, teammate, crm):
        flow = workflows.workflow(teammate, workflows.WHOAMI)
        return lambda kind, **written: kinds.configured(builder, kind, flow, **written)

    @pytest.fixture
    def outcome(self, upstream):
        def wait():
            run = wait_for_status(wait_until(Run.objects.first), "succeeded")
            return run.run_as.email, received(upstream)

        return wait

    def test_a_schedule_runs_as_its_creator(self, trigger, builder, outcome):
        trigger("schedule", cron="@yearly")
        kinds.make_due()
        fire_schedules.delay()
        assert outcome() == (builder.email, ["builder-key"])

    def test_a_mail_by_smtp_runs_as_the_triggers_creator(self, trigger, builder, teammate, outcome):
        to, message = address_of(trigger("email")), kinds.letter(From=teammate.email)
        with closing(Listener("127.0.0.1", 0)) as listener:
            assert kinds.send_mail(listener, to, message, teammate.email) == 250
        assert outcome() == (builder.email, ["builder-key"])

    def test_a_mail_from_a_mail_service_runs_as_the_triggers_creator(
        self, trigger, builder, teammate, outcome, site, settings
    ):
        settings.PINKFISH_INBOUND_SECRET = "inbound:password"
        post = kinds.postmark_post(address_of(trigger("email")), FromFull={"Email": teammate.email})
        url = f"{site}/inbound-mail/postmark"
        httpx2.post(url, json=post, auth=("inbound", "password"), timeout=90).raise_for_status()
        assert outcome() == (builder.email, ["builder-key"])

    @pytest.mark.parametrize("kind", ["github", "slack_events"])
    def test_a_signed_event_runs_as_the_triggers_creator(
        self, trigger, builder, outcome, site, kind
    ):
        url = site + kinds.events_path(trigger(kind))
        sign = kinds.from_github if kind == "github" else kinds.from_slack
        body, headers = sign(kinds.slack_callback() if kind == "slack_events" else {})
        httpx2.post(url, content=body, headers=headers, timeout=90).raise_for_status()
        assert outcome() == (builder.email, ["builder-key"])

    def test_a_poll_asks_and_runs_as_its_creator(
        self, trigger, builder, crm, builders, outcome, upstream
    ):
        answers = iter([{"rows": []}, {"rows": [{"id": 1}]}])
        upstream.add_tool("rows", annotations=READ_ONLY, handler=lambda _: next(answers))
        sync_server(crm, builders)
        trigger("poll", tool="crm_rows")
        start_polls.delay()
        wait_until(Poll.objects.exclude(checked_at=None).exists)
        kinds.make_due()
        start_polls.delay()
        assert outcome() == (builder.email, ["builder-key"] * 3)


@pytest.mark.parametrize(("kind", "route"), [("webhook", ""), ("agent_api", "/messages")])
def test_a_key_runs_as_the_triggers_creator_whoever_holds_it(
    kind, route, site, builder, teammate, crm, builders, teammates, model, upstream, signed_in
):
    # A webhook's creator need not own the agent. A channel's must.
    agent = make.agent(teammate if kind == "webhook" else builder, crm)
    triggers.trigger(builder, kind, agent, slug="door")
    model.script(call("crm_whoami"), say("Done."))
    answer = httpx2.post(
        f"{site}/hooks/acme/door{route}?wait=60",
        json={"message": "Who am I?"},
        headers={"X-API-Key": triggers.KEY},
        cookies={"sessionid": signed_in(teammate).cookies["sessionid"].value},
        timeout=90,
    )
    assert (answer.json()["run_as"], received(upstream)) == (builder.email, ["builder-key"])


@pytest.mark.usefixtures("builders", "teammates")
class TestSlack:
    @pytest.fixture
    def slack(self, settings, model):
        model.script(*[call("crm_whoami"), say("Done.")] * 2)
        with Slack().running(settings) as running:
            yield running

    def test_shared_bot_runs_a_direct_message_as_its_sender(
        self, slack, admin, builder, crm, upstream
    ):
        make.agent(builder, crm)
        slack.install_shared(admin)
        slack.say("teammate", "Who am I?")
        slack.say("builder", "Who am I?")
        assert received(upstream) == ["teammate-key", "builder-key"]

    def test_shared_bot_runs_a_channel_thread_as_whoever_started_it(
        self, slack, admin, builder, teammate, crm, upstream
    ):
        make.agent(builder, crm)
        slack.install_shared(admin)
        slack.say("builder", "And I?", CHANNEL, slack.mention("teammate", "Who am I?"))
        allow_replier(teammate)
        assert received(upstream) == ["teammate-key", "teammate-key"]

    def test_dedicated_bot_runs_everyone_as_the_agents_owner(self, slack, builder, crm, upstream):
        slack.install_dedicated(builder, make.agent(builder, crm))
        slack.say("teammate", "Who am I?")
        slack.say("visitor", "Who am I?")
        assert received(upstream) == ["builder-key", "builder-key"]


@pytest.mark.usefixtures("builders", "teammates")
class TestTeams:
    @pytest.fixture
    def teams(self, settings, model):
        model.script(*[call("crm_whoami"), say("Done.")] * 2)
        with Teams().running(settings) as running:
            yield running

    def test_shared_bot_runs_a_direct_message_as_its_sender(
        self, teams, admin, builder, crm, upstream
    ):
        make.agent(builder, crm)
        teams.install_shared(admin)
        teams.say("teammate", "Who am I?")
        teams.say("builder", "Who am I?")
        assert received(upstream) == ["teammate-key", "builder-key"]

    @pytest.mark.parametrize("conversation", [THREAD, GROUP_CHAT])
    def test_shared_bot_runs_a_conversation_as_whoever_spoke_first(
        self, teams, admin, builder, teammate, crm, upstream, conversation
    ):
        make.agent(builder, crm)
        teams.install_shared(admin)
        teams.say("teammate", "Who am I?", conversation)
        teams.say("builder", "And I?", conversation)
        allow_replier(teammate)
        assert received(upstream) == ["teammate-key", "teammate-key"]

    def test_dedicated_bot_runs_everyone_as_the_agents_owner(self, teams, builder, crm, upstream):
        teams.install_dedicated(builder, make.agent(builder, crm))
        teams.say("teammate", "Who am I?")
        teams.say("visitor", "Who am I?", GROUP_CHAT)
        assert received(upstream) == ["builder-key", "builder-key"]


class TestA2A:
    """The builder's account is shared with everyone, and is the organization's."""

    @pytest.fixture
    def issuer(self):
        with running_issuer() as running:
            yield running

    @pytest.fixture
    def agent(self, site, builder, organization, crm, builders, model):
        share(builder, builders, organization, Level.RUN)
        set_organization_account(builder, crm, builders)
        model.script(*[call("crm_whoami"), say("Done.")] * 3)
        return make.agent(builder, crm)

    @pytest.mark.parametrize("is_verified", [False, True])
    def test_a_key_runs_as_the_agents_owner(
        self, is_verified, site, agent, builder, issuer, upstream
    ):
        provider = issuer.trusted_by(builder.organization) if is_verified else None
        a2a.channel(builder, agent, provider)
        a2a.Official(site, issuer.token()).send("Who am I?")
        assert received(upstream) == ["builder-key"]

    def test_with_end_user_connections_each_verified_caller_uses_their_own(
        self, site, agent, builder, issuer, upstream, client
    ):
        a2a.channel(builder, agent, issuer.trusted_by(builder.organization), end_users=True)
        # A member's address in a token gives nothing of that member's.
        ada, bo = (a2a.Official(site, issuer.token(e, email=builder.email)) for e in ("ada", "bo"))
        for caller, key in ((ada, "service-key"), (bo, "teammate-key")):
            task = caller.send("Who am I?")
            assert a2a.state(task) == "auth_required"
            client.post(a2a.connect_path(task), {"key": key})
            wait_for_status(Run.objects.get(pk=task["id"]), "succeeded")
        ada.send("And now?")
        assert received(upstream) == ["service-key", "teammate-key", "service-key"]

    def test_with_end_user_connections_an_unverified_caller_is_rejected(
        self, site, agent, builder, issuer, upstream
    ):
        a2a.channel(builder, agent, issuer.trusted_by(builder.organization), end_users=True)
        with pytest.raises(A2AClientError, match="401"):
            a2a.Official(site).send("Who am I?")
        assert (received(upstream), Run.objects.count()) == ([], 0)


class TestRevoking:
    @pytest.fixture
    def agent(self, builder, teammate, admin, crm, builders):
        made = make.agent(builder, crm, pin=builders)
        share(builder, builders, teammate, Level.RUN)
        return made

    @pytest.fixture(
        params=["unshare connection", "unshare agent", "unshare server", "owner", "runner"]
    )
    def revoke(self, request, builder, teammate, admin, organization, crm, builders, agent):
        return {
            "unshare connection": lambda: unshare(builder, builders, teammate),
            "unshare agent": lambda: unshare(builder, agent, organization),
            "unshare server": lambda: unshare(builder, crm, organization),
            "owner": lambda: change_member(admin, builder, role="member", is_active=False),
            "runner": lambda: change_member(admin, teammate, role="member", is_active=False),
        }[request.param]

    def test_it_holds_from_the_next_call_though_the_session_is_pooled(
        self, teammate, agent, revoke, model, upstream
    ):
        model.script(call("crm_whoami"), call("crm_whoami"), say("Done."))
        run = send_message(start_conversation(teammate, agent, "chat"), "Twice, please.")

        def revoke_after_the_first(instance, **_):
            if instance.status == "succeeded":
                revoke()

        post_save.connect(revoke_after_the_first, ToolCall)
        try:
            make.work(run)
        finally:
            post_save.disconnect(revoke_after_the_first, ToolCall)
        assert run.is_finished
        assert received(upstream) == ["builder-key"]

    def test_it_holds_in_a_run_that_waits_for_approval(
        self, teammate, admin, agent, revoke, model, upstream
    ):
        model.script(call("crm_delete_contact", {"id": "7"}), say("Done."))
        run = make.chat(teammate, agent)
        assert run.status == "waiting"
        revoke()
        teammate.refresh_from_db()
        # Deactivating the member whom it runs as cancels the call.
        assert Pause.objects.get().is_pending == teammate.is_active
        if teammate.is_active:
            approve(admin, Pause.objects.get())
        assert make.work(run).is_finished
        assert received(upstream) == []
