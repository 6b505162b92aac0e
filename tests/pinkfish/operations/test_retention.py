from datetime import timedelta

import pytest
from django.core.files.storage import default_storage
from django.utils import timezone

from accounts.models import AuditEntry
from approvals.models import Pause
from approvals.pauses import approve
from gateway.calls import gateway_context
from pinkfish.operations.retention import delete_older_than
from pinkfish.tasks import apply_retention
from runs.models import Conversation, Run
from tests.support import make
from tests.support.calls import call_tool
from tests.support.model_server import call, say
from tools.models import Artifact, ToolCall

pytestmark = pytest.mark.postgres


def test_old_runs_go_with_their_calls_and_files_but_a_waiting_run_stays_whole(
    builder, crm, model, django_capture_on_commit_callbacks
):
    make.connection(builder, crm)
    agent = make.agent(builder, crm)
    model.script(call("crm_image", {}), say("Done."))
    model.script(call("crm_image", {}), call("crm_delete_contact", {"id": "1"}), say("Deleted."))
    make.chat(builder, agent)
    waiting = make.chat(builder, agent)
    call_tool(make.context(builder, surface="gateway"), "crm_whoami", {})
    old_file, audited = Artifact.objects.first().file.name, AuditEntry.objects.count()

    with django_capture_on_commit_callbacks(execute=True):
        delete_older_than(timezone.now() + timedelta(seconds=1))

    assert (Run.objects.get(), Conversation.objects.get()) == (waiting, waiting.conversation)
    assert {record.job for record in ToolCall.objects.all()} == {waiting.job}
    assert Artifact.objects.get().scope == waiting.scope
    assert not default_storage.exists(old_file)
    assert AuditEntry.objects.count() == audited
    approve(builder, waiting.pauses().get())
    assert make.work(waiting).output == "Deleted."


def test_runs_are_kept_until_a_retention_is_set_and_has_passed(builder, model, settings):
    model.script(say("Hello."))
    make.chat(builder, make.agent(builder))
    Run.objects.update(finished_at=timezone.now() - timedelta(days=40))
    for days, kept in ((0, 1), (41, 1), (39, 0)):
        settings.PINKFISH_RETENTION_DAYS = days
        apply_retention()
        assert Run.objects.count() == kept


def test_a_gateway_call_that_still_waits_is_kept_with_its_approval(builder, crm):
    make.connection(builder, crm)
    record = call_tool(gateway_context(builder), "crm_delete_contact", {"id": "1"})
    delete_older_than(timezone.now() + timedelta(days=2))
    assert (ToolCall.objects.get(), Pause.objects.get().job) == (record, record.job)


def test_a_call_whose_outcome_is_unknown_stays_with_its_run_until_it_is_settled(
    builder, crm, model
):
    make.connection(builder, crm)
    model.script(call("crm_image", {}), say("Done."))
    make.chat(builder, make.agent(builder, crm))
    call_tool(gateway_context(builder), "crm_whoami", {})
    for status, counts in (("unknown", [2, 1, 1]), ("succeeded", [0, 0, 0])):
        ToolCall.objects.update(status=status)
        delete_older_than(timezone.now() + timedelta(seconds=1))
        assert [each.objects.count() for each in (ToolCall, Run, Artifact)] == counts
