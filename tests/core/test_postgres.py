import pytest
from django.db import OperationalError

from core.db.postgres import base
from tests.support.services import Postgres

pytestmark = pytest.mark.peers


def test_after_a_restart_a_pool_full_of_dead_connections_gives_a_live_one(django_db_blocker):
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
            cut_off = database.cursor()
            postgres.restart()
            with pytest.raises(OperationalError):
                cut_off.execute("SELECT 1")
            database.close()
            with database.cursor() as cursor:
                cursor.execute("SHOW idle_in_transaction_session_timeout")
                assert cursor.fetchone() == ("1min",)
        finally:
            database.close()
            database.close_pool()
