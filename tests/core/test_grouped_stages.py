import asyncio
import threading
from contextlib import closing
from unittest.mock import Mock

import pytest
from django.contrib.auth.models import Group
from django.db import IntegrityError, connection, transaction

from core import grouped_stages
from core.db.prepared import insert_row
from core.event_loop import outbound_loop, wait_for
from core.grouped_stages import flush_last, in_grouped_stage, write_last
from tests.support.waiting import wait_until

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


def test_a_stage_that_breaks_off_fails_alone(together):
    def break_off():
        raise SystemExit  # no `Exception`, like the panic of a library written in Rust

    assert list(map(type, together(add("a"), break_off, add("b")))) == [int, RuntimeError, int]
    assert stored() == ["a", "b"]


@pytest.fixture
def at_rest():
    wait_until(lambda: not grouped_stages._busy_threads)


def test_the_loop_stands_still_for_a_stage_only_on_sqlite(at_rest, monkeypatch):
    def does_loop_run():
        outbound_loop().call_soon_threadsafe((ran := threading.Event()).set)
        return ran.wait(0.02 if is_sqlite else 30)

    is_sqlite = connection.vendor == "sqlite"
    monkeypatch.setattr(grouped_stages, "STAGES_TURN_SECONDS", 30)
    monkeypatch.setattr(grouped_stages, "STAGE_THREADS", 0)  # no help for a stage that lags
    assert wait_for(in_grouped_stage(does_loop_run)) is not is_sqlite


def test_a_stage_that_waits_for_the_loop_stops_it_once_however_many_follow(at_rest, monkeypatch):
    async def run():
        stages = [asyncio.create_task(in_grouped_stage(is_stuck))]
        await asyncio.to_thread(began.wait, 30)
        for _ in range(5):
            stages.append(asyncio.create_task(in_grouped_stage(bool, 1)))
            await asyncio.sleep(0)
            while grouped_stages._is_loops_turn:
                await asyncio.sleep(0)
        released.set()
        return await asyncio.gather(*stages)

    def is_stuck():
        began.set()
        return released.wait(30)

    began, released = threading.Event(), threading.Event()
    monkeypatch.setattr(grouped_stages, "_all_done", turn := Mock(wraps=threading.Event()))
    assert wait_for(run()) == [True] * 6
    assert turn.wait.call_count <= 1


def test_a_loop_that_never_rests_still_starts_its_stages(monkeypatch):
    async def run():
        return [await in_grouped_stage(str, each) for each in range(2)]

    monkeypatch.setattr(grouped_stages, "EMPTY_PASS_SECONDS", -1)
    monkeypatch.setattr(grouped_stages, "STAGE_THREADS", 0)  # no help for a stage that lags
    assert wait_for(run()) == ["0", "1"]
