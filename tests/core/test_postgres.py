import time

import pytest
from django.db import OperationalError

from core.db.postgres import base
from core.processes import run_capped
from tests.support.services import Postgres

pytestmark = pytest.mark.peers


@pytest.fixture
def pooled(django_db_blocker):
    with Postgres(durable=False) as postgres, django_db_blocker.unblock():
        database = base.DatabaseWrapper(
            {"NAME": "pinkfish", "USER": "pinkfish", "HOST": "127.0.0.1", "PORT": postgres.port}
            | {"PASSWORD": "", "TIME_ZONE": None, "AUTOCOMMIT": True, "CONN_MAX_AGE": 0}
            | {"CONN_HEALTH_CHECKS": False, "OPTIONS": {"pool": {"min_size": 16}}},
            alias="default",
        )
        database._connection_pools = {}  # apart from the pool of the test database
        try:
            database.pool.open(wait=True)
            yield postgres, database
        finally:
            database.close()
            database.close_pool()


def test_after_a_restart_a_pool_full_of_dead_connections_gives_a_live_one(pooled):
    postgres, database = pooled
    cut_off = database.cursor()
    postgres.restart()
    with pytest.raises(OperationalError):
        cut_off.execute("SELECT 1")
    database.close()
    with database.cursor() as cursor:
        cursor.execute("SHOW idle_in_transaction_session_timeout")
        assert cursor.fetchone() == ("1min",)


def test_a_thread_that_waits_for_a_capped_process_holds_no_connection(pooled, monkeypatch):
    def check():
        is_held.append(database.connection is not None)
        database.ensure_connection()

    database, is_held = pooled[1], []
    monkeypatch.setattr("core.event_loop.connection", database)
    run_capped(time.sleep, 0.5, seconds=60, memory_bytes=10**9, check=check)
    assert is_held[1:] and not any(is_held)
