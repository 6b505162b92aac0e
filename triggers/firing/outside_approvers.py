"""Mailing a run's public approval links to the people without a login whom its trigger names."""

from itertools import islice
from typing import Any

from django import forms

from accounts import mail
from accounts.audit import SYSTEM, audit
from approvals.argument_display import reveal_hidden_line
from approvals.emails import approval_subject
from approvals.models import Pause
from approvals.public_links import public_link
from core.errors import Refused
from runs.models import Run
from triggers.models import SentLink, Trigger
from triggers.pages.setting_fields import ListField

MAX_ADDRESSES = 5
MAX_MAILS_A_SWEEP = 100


class AddressesField(ListField):
    def __init__(self, **options: Any) -> None:
        super().__init__(lambda typed: forms.EmailField().clean(typed).lower(), **options)

    def validate(self, value: list[str]) -> None:
        if len(value) > MAX_ADDRESSES:
            raise forms.ValidationError(f"Name at most {MAX_ADDRESSES}.")


def send_approval_links() -> None:
    if not mail.can_send_mail():
        return
    failed: set[str] = set()
    unsent = (each for each in _unsent_links() if each[2] not in failed)
    for trigger, pause, address in islice(unsent, MAX_MAILS_A_SWEEP):
        sent, is_ours = SentLink.objects.get_or_create(pause=pause, address=address)
        if not is_ours:
            continue
        title = reveal_hidden_line(pause.title)
        facts: dict[str, Any] = {
            "trigger": trigger,
            "pause": pause,
            "title": title,
            "link": public_link(pause),
        }
        try:
            mail.send(address, approval_subject(pause), "triggers/public_link.txt", **facts)
        except Refused:
            sent.delete()  # The next sweep tries again.
            failed.add(address)
            continue
        audit(SYSTEM, "link_sent", trigger, to=address, approval=str(pause.pk))


def forget_unsent_links() -> None:
    """Count the links that wait as sent."""
    SentLink.objects.bulk_create(
        SentLink(pause=pause, address=address) for _, pause, address in _unsent_links()
    )


def _unsent_links() -> list[tuple[Trigger, Pause, str]]:
    senders = Trigger.objects.filter(enabled=True).exclude(send_links_to=[])
    waiting = Run.objects.filter(status=Run.Status.WAITING, firing__trigger__in=senders)
    triggers = {
        run.job: run.firing.trigger
        for run in waiting.select_related("firing__trigger").defer("input")
    }
    pauses = Pause.objects.pending().approvals().filter(job__in=triggers, allow_public_access=True)
    sent = set(SentLink.objects.filter(pause__in=pauses).values_list("pause", "address"))
    return [
        (trigger, pause, address)
        for pause in pauses.with_people()
        for trigger in [triggers[pause.job]]
        for address in trigger.send_links_to
        # Where approvers are named, the link is theirs to pass on.
        if (pause.pk, address) not in sent and trigger.owner_id in {e.pk for e in pause.deciders()}
    ]
