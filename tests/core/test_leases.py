import threading
import time

import pytest
from django.utils import timezone

from agents.conversations import send_message, start_conversation
from core.errors import LeaseLost
from core.leases import Lease, LeaseRenewer
from runs.models import Run
from tests.support import make

pytestmark = pytest.mark.postgres

LEASE = Lease(Run)


@pytest.fixture
def row(builder):
    send_message(start_conversation(builder, make.agent(builder), "chat"), "Hello")
    Run.objects.update(due_at=timezone.now())
    assert claim()
    return Run.objects.get()


def claim():
    return LEASE.claim(Run.objects.filter(LEASE.lapsed()))


def test_a_held_row_can_be_claimed_only_once_its_lease_has_lapsed(row):
    assert claim() is None
    Run.objects.update(due_at=timezone.now())
    assert claim() == Run.objects.get().lease != row.lease


def test_a_renewal_is_one_statement_that_keeps_the_row(row, django_assert_num_queries):
    Run.objects.update(due_at=timezone.now())
    with django_assert_num_queries(1):
        LEASE.renew(row)
    assert claim() is None


def test_a_worker_whose_row_was_taken_over_can_neither_write_nor_release(row):
    Run.objects.update(due_at=timezone.now())
    successor = claim()
    with pytest.raises(LeaseLost), LEASE.fence(row):
        Run.objects.update(error="Late")
    with pytest.raises(LeaseLost):
        LEASE.renew(row, error="Late")
    assert not LEASE.release(LEASE.held(row), error="Late")
    assert Run.objects.values_list("lease", "error").get() == (successor, "")


@pytest.mark.parametrize("due_at", [lambda: None, timezone.now, LEASE.new_end])
def test_a_released_row_is_claimed_again_only_when_it_is_due(row, due_at):
    assert LEASE.release(LEASE.held(row), due_at())
    assert not LEASE.held(row).exists()
    assert bool(claim()) == (due_at is timezone.now)


def test_a_renewal_that_fails_is_followed_by_the_next():
    seen, recovered = [], threading.Event()

    def renew(held):
        seen.append(held)
        if len(seen) == 1:
            raise ValueError
        recovered.set()

    renewer = LeaseRenewer("test", renew, lambda: 0.001)
    with renewer.holding("job"):
        assert recovered.wait(30)
        assert not renewer.wait_until_idle(time.monotonic())
    assert seen[:2] == [["job"], ["job"]]
    assert renewer.wait_until_idle(time.monotonic())
