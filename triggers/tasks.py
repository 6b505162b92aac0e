from contextlib import suppress

from core.background import every
from core.errors import Refused
from triggers.delivery.ended_runs import handle_ended_runs
from triggers.delivery.sending import send_due_deliveries
from triggers.firing.outside_approvers import send_approval_links
from triggers.lifecycle.state import stop_if_access_lost
from triggers.models import Trigger


@every(seconds=15)
def send_deliveries() -> None:
    handle_ended_runs()
    send_due_deliveries()


@every(seconds=15)
def mail_public_links() -> None:
    send_approval_links()


@every(seconds=300)
def stop_orphans() -> None:
    """Stop triggers whose creator lost access. Firing checks this too, but some seldom fire."""
    live = Trigger.objects.filter(state__in=[Trigger.State.ON, Trigger.State.PAUSED])
    for trigger in live.select_related("owner", "agent", "workflow"):
        with suppress(Refused):
            stop_if_access_lost(trigger)
