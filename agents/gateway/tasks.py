from agents.gateway.deliveries import forget_old_writes
from agents.gateway.leases import end_abandoned_calls, end_orphaned_calls
from pinkfish.core.background import every


@every(seconds=10)
def sweep() -> None:
    end_orphaned_calls()
    end_abandoned_calls()
    forget_old_writes()
