import asyncio
from collections import Counter

import pytest
from asgiref.sync import async_to_sync

from accounts.models import AuditEntry
from accounts.tokens import issue_token
from agents.conversations import send_message, start_conversation
from core.errors import Overloaded
from pinkfish.console import busy_runs
from runs import shares
from runs.engine import run_queue
from runs.models import Run
from runs.shares import FairQueue
from tests.support import make, triggers, workflows
from tests.support.kinds import (
    configured,
    events_path,
    from_slack,
    letter,
    make_due,
    slack_callback,
)
from tests.support.model_server import Hold, say
from tests.support.slack import BOT, CHANNEL, Slack
from tests.support.upstream import READ_ONLY
from tests.support.waiting import wait_for_status, wait_until
from tools.servers.sync import sync_server
from triggers.app_events.polling import poll_if_due
from triggers.chat_apps.models import ChatThread
from triggers.chat_apps.worker import process_thread
from triggers.email.delivery import MailDeferred, deliver
from triggers.email.reading import parse_mail
from triggers.firing.start import fire
from triggers.schedule.tasks import fire_schedules
from workflows.resuming import resume_run

ANN, BEN, ANNS_HOOK, OTHER = ("acme", "ann"), ("acme", "ben"), ("acme", "ann", "hook"), ("x", "y")
HI = {"message": "Hi"}


def start_hanging_runs(*offers, is_paced=False, at_once=False):
    """Offers each `(party, count)` in turn. Returns whose runs start, in order."""
    started = []

    async def hang(run_id, claimed):
        started.append(run_id[0])
        claimed()
        await asyncio.Future()

    async def offer_all():
        queue = FairQueue(hang)
        for index, (party, count) in enumerate(offers, 1):
            for number in range(count):
                queue.offer((party, number), party, is_paced and party == ANN)
            before = None
            while before != len(started) and (index == len(offers) or not at_once):
                before = len(started)
                await asyncio.sleep(0)
        queue.capacity = 0

    async_to_sync(offer_all)()
    return started


def test_hanging_runs_fill_only_a_share_and_leave_room_for_everyone_else():
    assert Counter(start_hanging_runs((ANN, 2000), (BEN, 2000))) == {ANN: 1500, BEN: 750}
    assert Counter(start_hanging_runs((ANNS_HOOK, 1000), (ANN, 5))) == {ANNS_HOOK: 750, ANN: 5}
    crowd = [(("acme", name), 1500) for name in "abcde"]
    started = Counter(start_hanging_runs(*crowd, (BEN, 1), (OTHER, 300)))
    assert (started[BEN], started[OTHER]) == (1, 300)


def test_a_colleagues_run_goes_ahead_of_a_burst():
    started = start_hanging_runs((ANN, 1000), (BEN, 1), at_once=True)
    assert started.index(BEN) == shares.CLAIMS_AT_ONCE and len(started) == 1001


def test_a_backlog_starts_a_few_at_a_time_and_holds_up_no_new_run(monkeypatch):
    monkeypatch.setattr(shares, "PACED_SECONDS", 600)
    started = start_hanging_runs((ANN, 100), (BEN, 50), is_paced=True)
    assert Counter(started) == {ANN: shares.PACED_AT_ONCE, BEN: 50}
    monkeypatch.setattr(shares, "PACED_SECONDS", 0)
    assert len(start_hanging_runs((ANN, 100), is_paced=True)) > shares.PACED_AT_ONCE


@pytest.fixture
def agent(builder):
    return make.agent(builder)


def begin(member, agent, text="Hi"):
    return send_message(start_conversation(member, agent, "chat"), text)


def test_a_run_past_its_members_share_starts_when_another_ends(
    builder, teammate, agent, model, worker, monkeypatch
):
    monkeypatch.setattr(run_queue, "capacity", 4)
    hold = Hold()
    model.respond_with(lambda r: say("One two", hold=hold if "Hang" in r.user_messages else None))
    runs = [begin(builder, agent, "Hang") for _ in range(3)]
    wait_until(lambda: len(model.requests) == 2)
    wait_for_status(begin(teammate, agent), "succeeded")
    assert Run.objects.filter(status="queued").count() == 1
    hold.release()
    for run in runs:
        wait_for_status(run, "succeeded")


@pytest.mark.parametrize("whose", ["trigger", "member", "organization"])
def test_a_full_backlog_refuses_only_whoever_it_belongs_to(
    builder, teammate, outsider, agent, monkeypatch, whose
):
    for name in ("TRIGGER", "MEMBER", "ORGANIZATION")[: 3 if whose == "organization" else 2]:
        limit = 2 if name == whose.upper() or whose == "organization" else 9
        monkeypatch.setattr(shares, f"MAX_QUEUED_OF_{name}", limit)
    hook = triggers.trigger(builder, "agent_api", agent)
    starts = [
        lambda: fire(hook, HI),
        lambda: begin(builder, agent),
        lambda: begin(teammate, agent),
        lambda: begin(outsider, make.agent(outsider)),
    ]
    fire(hook, HI), fire(hook, HI)
    refused = ["trigger", "member", "organization"].index(whose)
    with pytest.raises(Overloaded, match=f"Too many runs of this {whose}"):
        starts[refused]()
    starts[refused + 1]()


@pytest.fixture
def full(builder, agent, monkeypatch):
    """The builder's backlog is full, until the run that this gives has ended."""
    monkeypatch.setattr(shares, "MAX_QUEUED_OF_MEMBER", 1)
    return begin(builder, agent)


def test_past_the_backlog_every_request_gets_429(builder, agent, full, client, signed_in):
    flow = workflows.workflow(builder, {"id": "nothing", "code": "1"})
    for kind, target in [("agent_api", agent), ("webhook", flow), ("a2a", agent)]:
        triggers.trigger(builder, kind, target, slug=kind.replace("_", "-"))
    token = {"Authorization": f"Bearer {issue_token(builder, builder, 'Tests', 'api')[1]}"}
    key = {"X-API-Key": triggers.KEY}
    message = {"messageId": "1", "role": "user", "parts": [{"kind": "text", "text": "Hi"}]}
    a2a = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
    events = configured(builder, "slack_events", agent)
    answers = [
        client.post(path, body, "application/json", headers=headers)
        for path, body, headers in [
            (f"/api/agents/{agent.slug}/runs", HI, token),
            (f"/api/workflows/{flow.slug}/runs", {}, token),
            ("/hooks/acme/agent-api/messages", HI, key),
            ("/hooks/acme/webhook", {}, key),
            ("/a2a/acme/a2a", a2a, key),
            (events_path(events), *from_slack(slack_callback())),
        ]
    ]
    answers.append(signed_in(builder).post(f"/chat/new/{agent.slug}/", HI))
    for answer in answers:
        assert (answer.status_code, answer.get("Retry-After")) == (429, "30"), answer.text
        assert "waiting to start" in answer.text
    assert Run.objects.get() == full


def test_past_the_backlog_mail_is_deferred_and_a_schedule_skips_and_says_so(
    builder, agent, full, settings
):
    settings.PINKFISH_INBOUND_DOMAIN = "in.example.com"
    inbox = configured(builder, "email", workflows.workflow(builder, {"id": "one", "code": "1"}))
    with pytest.raises(MailDeferred, match="waiting to start"):
        deliver(inbox, parse_mail(letter().as_bytes(), "customer@example.org"))
    schedule = configured(builder, "schedule", agent, cron="0 9 * * *", message="Hi")
    make_due()
    fire_schedules()
    schedule.refresh_from_db()
    assert "waiting to start" in schedule.notice and schedule.firings.get().run is None


def test_past_the_backlog_a_poll_keeps_its_items_for_later(builder, agent, full, crm, upstream):
    deals = []
    upstream.add_tool("deals", annotations=READ_ONLY, handler=lambda _: {"deals": deals})
    sync_server(crm, make.connection(builder, crm))
    poll = configured(builder, "poll", agent, tool="crm_deals")
    for between in (lambda: deals.append({"id": 1}), lambda: make.work(full), lambda: None):
        assert not poll.firings.exclude(run=None).exists()
        make_due()
        poll_if_due(str(poll.pk))
        between()
    assert poll.firings.exclude(run=None).count() == 1


def test_past_the_backlog_a_bot_says_so(builder, agent, full, settings):
    with Slack().running(settings) as slack:
        slack.install_dedicated(builder, agent)
        slack.deliver(slack.envelope(slack.write("visitor", f"<@{BOT}> Hi", CHANNEL)))
        process_thread(str(ChatThread.objects.get().pk))
        assert "waiting to start" in slack.texts()[0]


def test_an_admin_sees_runs_pile_up_and_stops_them_together(
    admin, builder, teammate, outsider, agent, signed_in, monkeypatch
):
    monkeypatch.setattr(busy_runs, "MANY_RUNS", 3)
    hook, browser = triggers.trigger(builder, "agent_api", agent), signed_in(admin)
    for _ in range(3):
        fire(hook, HI), begin(builder, agent)
    kept = begin(teammate, agent)
    assert browser.get("/admin/").text.count("0 running, 3 queued") == 2
    for path, left in [(f"member/{builder.pk}", 4), (f"trigger/{hook.pk}", 1)]:
        stop = f"/admin/runs/{path}/stop/"
        assert stop in browser.get("/admin/runs/").text and "now: 3" in browser.get(stop).text
        assert signed_in(outsider).post(stop).status_code == 404
        assert "Stopped 3 runs." in browser.post(stop, follow=True).text
        assert Run.objects.unfinished().count() == left
    assert Run.objects.unfinished().get() == kept
    assert AuditEntry.objects.filter(action__endswith="runs_stopped").count() == 2


def test_past_the_backlog_a_failed_run_is_not_resumed(builder, agent, monkeypatch):
    failed = workflows.run(builder, workflows.workflow(builder, {"id": "fail", "code": "1 / 0"}))
    monkeypatch.setattr(shares, "MAX_QUEUED_OF_MEMBER", 1)
    ahead = begin(builder, agent)
    with pytest.raises(Overloaded):
        resume_run(builder, failed)
    make.work(ahead)
    assert resume_run(builder, failed).status == "queued"
