import zipfile
from datetime import timedelta

import pytest
from django.core.files.storage import default_storage
from django.utils import timezone

from agents.conversations import send_message, start_conversation
from approvals.models import Pause
from approvals.pauses import approve, expire_overdue, reject
from core.db.stored_files import delete_postponed_files
from pinkfish.operations import backups
from pinkfish.operations.after_restore import hold_back_unfinished_work
from runs.models import Run
from tests.support import chat_apps, make, workflows
from tests.support.calls import call_tool
from tests.support.kinds import configured, make_due
from tests.support.model_server import call, say
from tests.support.resources import resource
from tests.support.slack import BOT, CHANNEL, Slack
from tests.support.upstream import READ_ONLY
from tools.resources.files import save_file
from tools.servers.sync import sync_server
from triggers.app_events.polling import poll_if_due
from triggers.chat_apps.models import ChatThread
from triggers.chat_apps.worker import process_thread
from triggers.schedule.tasks import fire_schedules

LEAD = {"id": "lead", "tool": "crm_create_lead", "arguments": {"company": "Globex"}}


@pytest.fixture
def account(builder, crm):
    return make.connection(builder, crm)


@pytest.mark.django_db(transaction=True)
def test_a_file_that_is_rewritten_during_a_backup_is_in_it_and_is_deleted_afterwards(
    builder, tmp_path, monkeypatch
):
    store, dump = resource(builder, "filestore", "Reports"), backups._dump
    old = save_file(builder, store, "report.txt", b"old").file.name

    def dump_then_rewrite(path):
        names = dump(path)
        save_file(builder, store, "report.txt", b"new")
        delete_postponed_files()
        return names

    monkeypatch.setattr(backups, "_dump", dump_then_rewrite)
    assert backups.write_backup(tmp_path / "backup.zip") == 0
    with zipfile.ZipFile(tmp_path / "backup.zip") as archive:
        assert archive.read(f"files/{old}") == b"old"
    delete_postponed_files()
    assert not default_storage.exists(old)
    assert store.files.get().read() == b"new"


def test_after_a_restore_a_schedule_skips_what_was_due_and_says_so(builder, account):
    schedule = configured(builder, "schedule", workflows.workflow(builder, LEAD), cron="0 9 * * *")
    make_due()
    assert list(hold_back_unfinished_work().values()) == [1]
    fire_schedules()
    schedule.refresh_from_db()
    assert not Run.objects.exists() and "were not started" in schedule.notice
    make_due()
    fire_schedules()
    assert Run.objects.count() == 1


def test_after_a_restore_a_poll_starts_runs_only_for_later_items(builder, crm, account, upstream):
    deals = [{"id": 1}]
    upstream.add_tool("deals", annotations=READ_ONLY, handler=lambda _: {"deals": deals})
    sync_server(crm, account)
    poll = configured(builder, "poll", workflows.workflow(builder, LEAD), tool="crm_deals")

    def runs_after_polling():
        make_due()
        poll_if_due(str(poll.pk))
        return Run.objects.count()

    runs_after_polling()
    deals.append({"id": 2})
    hold_back_unfinished_work()
    assert runs_after_polling() == 0
    deals.append({"id": 3})
    assert runs_after_polling() == 1
    poll.refresh_from_db()
    assert "restored from a backup" in poll.notice


def expire(_member, pause):
    Pause.objects.filter(pk=pause.pk).update(expires_at=timezone.now() - timedelta(seconds=1))
    expire_overdue()


@pytest.mark.parametrize(("decide", "writes"), [(approve, 2), (reject, 0), (expire, 0)])
def test_a_restored_approval_warns_and_its_run_goes_on_only_if_it_is_approved(
    builder, crm, account, upstream, model, signed_in, decide, writes
):
    model.script(call("crm_delete_contact", {"id": "1"}))
    run = make.chat(builder, make.agent(builder, crm))
    hold_back_unfinished_work()
    page = signed_in(builder).get("/approvals/").text
    assert "May be done already" in page and "may have been carried out since" in page
    model.script(call("crm_create_lead", {"company": "Globex"}), say("Done."))
    decide(builder, Pause.objects.get())
    assert make.work(run).status == ("succeeded" if writes else "cancelled")
    assert len(upstream.calls) == writes


def test_a_restore_cancels_what_would_go_on_with_nobody_asked(
    builder, teammate, crm, account, upstream, model
):
    agent = make.agent(builder, crm)
    model.script(call("crm_create_lead", {"company": "Globex"}))
    unconnected = make.chat(teammate, agent)
    queued = send_message(start_conversation(builder, agent, "chat"), "Hello")
    context = make.context(builder, selection=make.selection(crm))
    approved = call_tool(context, "crm_delete_contact", {"id": "1"}, "key")
    approve(builder, Pause.objects.approvals().get())
    hold_back_unfinished_work()
    make.connection(teammate, crm)
    approved.refresh_from_db()
    assert [make.work(unconnected).status, make.work(queued).status] == ["cancelled"] * 2
    assert approved.status == "cancelled" and upstream.calls == []


def test_after_a_restore_a_bot_neither_answers_nor_posts_again(builder, model, settings):
    with Slack().running(settings) as slack:
        slack.install_dedicated(builder, make.agent(builder))
        model.script(say("Hi."))
        slack.deliver(slack.envelope(slack.write("visitor", f"<@{BOT}> One", CHANNEL)))
        process_thread(str(ChatThread.objects.get().pk))
        make.work()
        slack.deliver(slack.envelope(slack.write("visitor", f"<@{BOT}> Two", CHANNEL)))
        hold_back_unfinished_work()
        slack.calls.clear()
        chat_apps.work()
        assert (Run.objects.count(), slack.calls) == (1, [])
