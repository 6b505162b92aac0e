from approvals.emails import email_unwatched
from approvals.pauses import expire_overdue
from core.background import every


@every(seconds=10)
def expire_pauses() -> None:
    expire_overdue()


@every(seconds=15)
def email_deciders() -> None:
    email_unwatched()
