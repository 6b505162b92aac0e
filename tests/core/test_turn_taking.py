import threading

from core import turn_taking
from core.turn_taking import STAGE_THREADS, STAGES_IN_A_ROW, Kind, TurnTakingPool
from tests.support.waiting import wait_until


def test_busy_jobs_go_one_at_a_time_and_stages_first_but_not_for_ever(monkeypatch):
    monkeypatch.setattr(turn_taking, "TURN_SECONDS", 60)
    monkeypatch.setattr(turn_taking, "IDLE_SHARE", 0)
    pool, release, done = TurnTakingPool(), threading.Event(), []
    pool.submit(Kind.REQUEST, release.wait)
    for kind in [Kind.REQUEST, *[Kind.STAGE] * 20]:
        pool.submit(kind, lambda kind=kind: done.append((kind, threading.get_ident())))
    release.set()
    wait_until(lambda: len(done) == 21)
    assert [kind for kind, _ in done].index(Kind.REQUEST) == STAGES_IN_A_ROW
    assert len({thread for _, thread in done}) == 1


def test_requests_that_wait_hold_up_nothing_and_stages_that_wait_are_few():
    pool, release, began = TurnTakingPool(), threading.Event(), []
    for kind in [*[Kind.STAGE] * 10, *[Kind.REQUEST] * 20]:
        pool.submit(kind, lambda kind=kind: (began.append(kind), release.wait(30)))
    wait_until(lambda: began.count(Kind.REQUEST) == 20)
    assert began.count(Kind.STAGE) == STAGE_THREADS
    release.set()
    wait_until(lambda: len(began) == 30)
