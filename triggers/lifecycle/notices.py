"""Telling a trigger's creator that it needs them."""

from contextlib import suppress

from accounts.mail import send
from accounts.organizations import shareable_page_url
from core.background import send_after_commit
from core.errors import Refused
from triggers.models import Trigger


def notify_creator(trigger: Trigger, text: str) -> None:
    """Show `text` until they dismiss it. The same text is mailed once, however often it recurs."""
    if (
        Trigger.objects.filter(pk=trigger.pk)
        .exclude(notice=text)
        .update(notice=text, notice_mailed=False)
    ):
        trigger.notice, trigger.notice_mailed = text, False
        send_after_commit("triggers.tasks.mail_notices")


def dismiss_notice(trigger: Trigger) -> None:
    trigger.notice, trigger.notice_mailed = "", True
    trigger.save(update_fields=["notice", "notice_mailed"])


def send_notices() -> None:
    unmailed = Trigger.objects.filter(notice_mailed=False)
    for trigger in unmailed.select_related("owner__user"):
        is_ours = unmailed.filter(pk=trigger.pk, notice=trigger.notice).update(notice_mailed=True)
        if is_ours and trigger.notice and trigger.creator.is_active:
            subject = f"Your trigger “{trigger}” needs attention"
            link = shareable_page_url(trigger.organization_id, "triggers:page", trigger.slug)
            facts = {"trigger": trigger, "link": link}
            # The notice stays on its pages, whatever becomes of the mail.
            with suppress(Refused):
                send(trigger.creator.email, subject, "triggers/notice.txt", **facts)
