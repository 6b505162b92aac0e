"""Django's PostgreSQL backend, fit for a database that restarts and for hosts that vanish."""

import time
from typing import Any

from django.db.backends.postgresql import base
from psycopg import OperationalError
from psycopg_pool import ConnectionPool

# A process that froze or lost its network would keep its row locks, and so its runs, for hours.
IDLE_IN_TRANSACTION_SECONDS = 60
# A connection that worked this recently is not checked, which saves a round trip for each stage.
TRUSTED_SECONDS = 0.1


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        # The pool's own check sleeps twice as long after each dead connection, so that after a
        # restart it times out before it has got through them.
        while True:
            connection = super().get_new_connection(conn_params)
            if self.pool is None or _is_alive(connection):
                return connection
            self.pool.putconn(connection)

    def _close(self) -> None:
        if self.connection is not None and not self.errors_occurred:
            self.connection.worked_at = time.monotonic()
        super()._close()  # type: ignore[misc]

    def _configure_connection(self, connection: Any) -> bool:
        connection.execute(
            f"SET idle_in_transaction_session_timeout = '{IDLE_IN_TRANSACTION_SECONDS}s'"
        )
        return super()._configure_connection(connection)  # type: ignore[misc]


def _is_alive(connection: Any) -> bool:
    if time.monotonic() - getattr(connection, "worked_at", 0) < TRUSTED_SECONDS:
        return True
    try:
        ConnectionPool.check_connection(connection)
    except OperationalError:
        return False
    return True
