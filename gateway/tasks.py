from core.background import every
from gateway.abandoned_writes import delete_old_writes
from gateway.leases import end_abandoned_calls, end_orphaned_calls


@every(seconds=10)
def sweep() -> None:
    end_orphaned_calls()
    end_abandoned_calls()
    delete_old_writes()
