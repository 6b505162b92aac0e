import asyncio
import threading
from contextlib import closing

import pytest
from django.contrib.auth.models import Group
from django.db import IntegrityError, connection, transaction

from core import grouped_stages
from core.db.prepared import insert_row
from core.event_loop import wait_for
from core.grouped_stages import flush_last, in_grouped_stage, write_last

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def together(monkeypatch):
    """Runs stages as one group, and returns the result or the error of each."""

    async def run(works):
        all_wait = threading.Event()
        asyncio.get_running_loop().call_soon(asyncio.get_running_loop().call_soon, all_wait.set)
        stages = map(in_grouped_stage, (all_wait.wait, *works))
        return (await asyncio.gather(*stages, return_exceptions=True))[1:]

    monkeypatch.setattr(grouped_stages, "GROUP_SECONDS", 30)
    monkeypatch.setattr(grouped_stages, "STAGE_THREADS", 1)
    return lambda *works: wait_for(run(works))


def add(name):
    def work():
        insert_row(Group(name=name), write_last)
        flush_last()
        return Group.objects.count()

    return work


def stored():
    return sorted(Group.objects.values_list("name", flat=True))


def test_stages_that_come_together_share_one_commit_and_one_flush(together, monkeypatch):
    def note_flush():
        with closing(connection):
            flushed.append(stored())

    flushed = []
    monkeypatch.setattr(grouped_stages, "flush_commits", note_flush)
    assert together(add("a"), add("b"), add("c")) == [0, 0, 0]
    assert flushed == [["a", "b", "c"]] == [stored()]


def test_a_stage_that_fails_or_cannot_be_stored_fails_alone(together):
    results = together(add("a"), add("a"), lambda: 1 / 0, add("b"))
    assert list(map(type, results)) == [int, IntegrityError, ZeroDivisionError, int]
    assert stored() == ["a", "b"]


def test_a_write_in_a_transaction_belongs_to_that_transaction(together):
    @transaction.atomic
    def undone():
        seen = add("a")()
        connection.set_rollback(True)
        return seen

    assert together(undone, add("b")) == [1, 0]
    assert stored() == ["b"]


def test_a_slow_stage_does_not_hold_up_those_behind_it():
    async def run():
        overtaken = threading.Event()
        return await asyncio.gather(
            in_grouped_stage(overtaken.wait, 30), in_grouped_stage(overtaken.set)
        )

    assert wait_for(run()) == [True, None]
