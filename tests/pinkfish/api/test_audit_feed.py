import threading
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import connection, transaction
from django.utils import timezone

from accounts.audit import OPERATOR, audit
from accounts.members import change_member
from accounts.models import AuditEntry
from accounts.tokens import issue_token
from agents.chat.actions import delete_conversation
from core.errors import Refused
from pinkfish.monitor import audit_feed
from pinkfish.monitor.outcomes import settle_outcome
from tests.support import make
from tests.support.calls import call_tool
from tests.support.model_server import call, say
from tools.calls.records import finish_call
from tools.calls.results import Result
from tools.models import ToolCall
from workflows.attempts import set_aside

PRIVATE = "Wolfram-Lemon"


class Reader:
    def __init__(self, client):
        self.client, self.cursor = client, ""

    def read(self, page_size=200):
        rows, has_more = [], True
        while has_more:
            page = self.client.get("/api/audit", {"after": self.cursor, "page_size": page_size})
            assert page.status_code == 200, page.text
            rows += page.json()["results"]
            self.cursor, has_more = page.json()["next"], page.json()["has_more"]
        return rows


@pytest.fixture
def reader(api, admin, settings):
    settings.PINKFISH_RATE_LIMIT = "100000/m"
    return Reader(api(admin, "audit"))


def test_pages_of_any_size_give_each_row_once_in_order_of_time(reader, builder, outsider, crm):
    make.connection(builder, crm)
    for number in range(4):
        audit(builder, f"marked_{number}", crm)
        call_tool(make.context(builder), "crm_whoami", {})
    rows = reader.read(page_size=3)
    logged = AuditEntry.objects.filter(organization=builder.organization)
    assert sorted(int(row["id"]) for row in rows if row["type"] == "audit") == sorted(
        logged.values_list("pk", flat=True)
    )
    assert [row["type"] for row in rows[-8:]] == ["audit", "call"] * 4
    assert reader.read() == []
    assert Reader(reader.client).read() == rows


def test_a_call_is_an_outline_that_outlasts_its_chat(reader, builder, crm, model):
    make.connection(builder, crm)
    model.script(call("crm_echo", {"text": PRIVATE}), call(PRIVATE, {}), say(PRIVATE))
    run = make.chat(builder, make.agent(builder, crm), PRIVATE)
    set_aside(run, run.calls().get(name=PRIVATE))  # as when a workflow's agent is tried again
    delete_conversation(run.conversation)
    rows = reader.read()
    made, refused = (row for row in rows if row["type"] == "call")
    assert (made["actor"], made["action"]) == (builder.email, "call.succeeded")
    assert (made["target"], made["details"]["run"]) == ("crm_echo", str(run.pk))
    assert made["details"]["connection"] == "builder account"
    assert (refused["action"], refused["target"]) == ("call.refused", "(unavailable)")
    assert PRIVATE not in str(rows)


def test_a_call_comes_when_it_ends_and_again_if_its_outcome_changes(reader, builder, crm):
    make.connection(builder, crm)
    record = call_tool(make.context(builder), "crm_delete_contact", {"id": "1"})
    assert record.status == "waiting"
    assert not [row for row in reader.read() if row["type"] == "call"]
    ToolCall.objects.update(status="unknown", finished_at=timezone.now() - timedelta(days=1))
    assert [row["action"] for row in reader.read()] == ["call.unknown"]
    settle_outcome(builder, record, happened=True)
    assert [row["id"] for row in reader.read() if row["action"] == "call.succeeded"] == [
        str(record.pk)
    ]
    finish_call(make.context(builder), ToolCall.objects.get(), Result.error("No."), "failed")
    assert [row["action"] for row in reader.read()] == ["call.failed"]


def test_no_position_comes_twice_though_rows_are_deleted_and_the_clock_goes_back(
    reader, builder, crm, monkeypatch
):
    make.connection(builder, crm)
    for _ in range(2):
        reader.read()
        call_tool(make.context(builder), "crm_whoami", {})
        assert [row["type"] for row in reader.read()] == ["call"]
        ToolCall.objects.all().delete()
        monkeypatch.setattr(audit_feed, "time", SimpleNamespace(time_ns=lambda: 0))


@pytest.mark.django_db(transaction=True)
def test_a_row_that_commits_after_a_later_one_is_not_missed(reader, organization):
    reader.read()
    written, may_commit = threading.Event(), threading.Event()

    def write_slowly():
        with transaction.atomic():
            audit(OPERATOR, "slow", organization)
            written.set()
            may_commit.wait(30)
        connection.close()

    slow = threading.Thread(target=write_slowly)
    slow.start()
    written.wait(30)
    if connection.vendor == "sqlite":  # it has one writer at a time
        may_commit.set()
    audit(OPERATOR, "quick", organization)
    rows = reader.read()
    may_commit.set()
    slow.join()
    actions = sorted(row["action"] for row in rows + reader.read())
    assert actions == ["organization.quick", "organization.slow"]


@pytest.mark.django_db(transaction=True)
def test_readers_beside_writers_each_get_every_row_once(reader, api, admin, organization):
    readers, got = [reader, Reader(api(admin, "audit"))], [[], []]

    def write(name):
        for number in range(15):
            with transaction.atomic():
                audit(OPERATOR, "marked", organization, mark=f"{name} {number}")
        connection.close()

    def follow(index):
        while any(each.is_alive() for each in writers):
            got[index] += readers[index].read(page_size=4)
        got[index] += readers[index].read()
        connection.close()

    writers = [threading.Thread(target=write, args=[name]) for name in "abc"]
    threads = writers + [threading.Thread(target=follow, args=[index]) for index in (0, 1)]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    marks = [row["details"]["mark"] for row in got[0] if "mark" in row["details"]]
    assert len(marks) == len(set(marks)) == 45
    assert got[0] == got[1]


def test_only_an_admins_audit_token_reads_it_and_reads_nothing_else(reader, api, admin, builder):
    assert api(admin).get("/api/audit").status_code == 403
    assert reader.client.get("/api/runs").status_code == 403
    with pytest.raises(Refused, match="Only an admin"):
        issue_token(builder, builder, "Feed", "audit")
    change_member(OPERATOR, builder, role="admin", is_active=True)
    change_member(OPERATOR, admin, role="member", is_active=True)
    assert reader.client.get("/api/audit").status_code == 403


@pytest.mark.parametrize("query", ["after=-1", "after=x", f"after={'9' * 19}", "page_size=1001"])
def test_a_wrong_cursor_or_size_is_named(reader, query):
    answer = reader.client.get(f"/api/audit?{query}")
    assert (answer.status_code, [*answer.json()["fields"]]) == (400, [query.partition("=")[0]])
