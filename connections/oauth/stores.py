"""Where the SDK keeps its records: in memory during a sign-in, then in the connection."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from asgiref.current_thread_executor import CurrentThreadExecutor
from mcp.client.oauth import StoreKey

from connections.models import Connection
from core.event_loop import release_database_connection, run_on_loop
from core.secrets import seal, unseal

T = TypeVar("T")


class SignInStore:
    """One sign-in's records. They reach the connection only once it has succeeded."""

    def __init__(self, tokens: str = "") -> None:
        self.records = {"tokens": tokens} if tokens else {}

    @classmethod
    def unsealed(cls, sealed: str) -> "SignInStore":
        progress = cls()
        progress.records = json.loads(unseal(sealed))
        return progress

    def sealed(self) -> str:
        return seal(json.dumps(self.records))

    async def get(self, key: StoreKey, /) -> str | None:
        return self.records.get(key.kind)

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        if self.records.get(key.kind) != expected:
            return False
        if value is None:
            del self.records[key.kind]
        else:
            self.records[key.kind] = value
        return True


class ConnectionStore:
    """A connection's tokens. The SDK's refresh lock is in them, so it holds across processes."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.row = Connection.objects.filter(pk=connection.pk, address=connection.address)
        self.caller = CurrentThreadExecutor(None)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` on the loop, while this thread makes its queries."""
        future = run_on_loop(work)
        self.caller.run_until_future(future)
        return future.result()

    async def get(self, key: StoreKey, /) -> str | None:
        return await self._query(self._read)

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await self._query(lambda: self._swap(expected, value))

    async def _query(self, query: Callable[[], T]) -> T:
        def briefly() -> T:
            try:
                return query()
            finally:
                release_database_connection()

        return await asyncio.get_running_loop().run_in_executor(self.caller, briefly)

    def _read(self) -> str | None:
        sealed = self.row.values_list("sealed_credentials", flat=True).first()
        self.connection.sealed_credentials = sealed or ""
        return unseal(sealed) if sealed else None

    def _swap(self, expected: str | None, value: str | None) -> bool:
        # A key rotation changes the column but not what it says, so that is worth another try.
        while self._read() == expected and self.row.exists():
            sealed = seal(value or "")
            unchanged = self.row.filter(sealed_credentials=self.connection.sealed_credentials)
            if unchanged.update(sealed_credentials=sealed):
                self.connection.sealed_credentials = sealed
                return True
        return False
