"""Sending what is queued, once.

A delivery has one or more parts, such as messages and files. `in_doubt` is on disk before a part
goes out. If its answer is lost, the part is looked for where the app allows that; otherwise it is
not sent again, and the creator is told. Only a notice to the creator would rather arrive twice.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from django.db import InterfaceError, OperationalError, transaction
from django.utils import timezone

from accounts import mail
from accounts.audit import SYSTEM, audit
from accounts.middleware import shareable_page_url
from core.db.fields import storable
from core.db.sqlite.base import flush_commits
from core.errors import LeaseLost, Refused
from core.leases import Lease
from runs.files import written_files
from runs.models import Run
from tools.models import Artifact
from triggers.chat_apps.adapter import ChatAppUnavailable
from triggers.chat_apps.bots import ensure_identified
from triggers.chat_apps.posts import MAX_REPLY_CHARACTERS, escape_markdown
from triggers.delivery.content import file_link, output_text
from triggers.delivery.recipients import missing_setup, sending_bot, way_label
from triggers.lifecycle.state import clear_failure, lock_trigger, report_failure
from triggers.models import Delivery, Trigger

logger = logging.getLogger(__name__)

State = Delivery.State

MAX_FILES = 20
MAX_FILE_BYTES = 15_000_000
# The pauses double from a minute, so the last try comes after about two hours.
MAX_TRIES = 8
BATCH = 100
DELIVERY_LEASE = Lease(Delivery, timedelta(minutes=3))
IN_DOUBT = "It may or may not have arrived, so it was not sent again."


@dataclass(frozen=True)
class Part:
    send: Callable[[], object]
    # Whether an earlier try, whose answer was lost, did arrive. None if there is no telling.
    has_arrived: Callable[[], object] | None = None


def send_due_deliveries() -> None:
    due = Delivery.objects.filter(DELIVERY_LEASE.lapsed())
    away: set[tuple[str, object]] = set()
    for pk, way, trigger_id in due.order_by("due_at").values_list("pk", "way", "trigger")[:BATCH]:
        # Each further try of a service that is away would hold a worker. The next sweep has them.
        if (way, trigger_id) in away or not (lease := DELIVERY_LEASE.claim(due.filter(pk=pk))):
            continue
        held = Delivery.objects.filter(pk=pk, lease=lease)
        for delivery in held.select_related("trigger__owner__user", "run"):
            if not _attempt(delivery):
                away.add((way, trigger_id))


def _attempt(delivery: Delivery) -> bool:
    """False if it is to be tried again later."""
    try:
        problem = _send_parts(delivery)
    except LeaseLost:
        return True
    except (OperationalError, InterfaceError):
        raise
    except (mail.MailFailed, ChatAppUnavailable) as error:
        problem = str(error)
        if delivery.tries + 1 < MAX_TRIES and not getattr(error, "is_final", False):
            pause = getattr(error, "seconds", None) or 60 * 2**delivery.tries
            DELIVERY_LEASE.release(
                DELIVERY_LEASE.held(delivery),
                timezone.now() + timedelta(seconds=pause),
                tries=delivery.tries + 1,
                in_doubt=delivery.in_doubt,
                problem=storable(problem),
            )
            return False
    except Refused as refusal:
        problem = str(refusal)
    except Exception:
        logger.exception("The delivery %s met an internal error", delivery.pk)
        problem = "It met an internal error."
    _finish(delivery, storable(problem))
    return True


def _send_parts(delivery: Delivery) -> str:
    """Send those that are still due. Returns what to tell the creator if files were left out."""
    parts, left_out = _plan(delivery)
    for part in parts[delivery.parts_sent :]:
        if delivery.in_doubt and part.has_arrived is None:
            raise Refused(IN_DOUBT)
        if not (delivery.in_doubt and part.has_arrived and part.has_arrived()):
            DELIVERY_LEASE.renew(delivery, in_doubt=True)
            flush_commits()
            try:
                part.send()
            except (mail.MailFailed, ChatAppUnavailable) as error:
                delivery.in_doubt = error.maybe_done
                raise
        delivery.parts_sent, delivery.in_doubt = delivery.parts_sent + 1, False
        DELIVERY_LEASE.renew(delivery, parts_sent=delivery.parts_sent, in_doubt=False)
    return left_out


def _plan(delivery: Delivery) -> tuple[list[Part], str]:
    trigger, run = delivery.trigger, delivery.run
    if not trigger.creator.is_active:
        raise Refused("The trigger’s creator was deactivated.")
    if run is None:
        return [Part(partial(_mail_notice, delivery), has_arrived=lambda: False)], ""
    if not trigger.enabled:
        raise Refused("An admin has switched this trigger off.")
    if delivery.notice:
        subject, template = "An attachment of your mail was not read", "triggers/unread_files.txt"
        return [
            Part(partial(mail.send, delivery.recipient, subject, template, notice=delivery.notice))
        ], ""
    if delivery.recipient not in trigger.deliver_to.get(delivery.way, ()):
        raise Refused("They are no longer among the trigger’s recipients.")
    if missing := missing_setup(trigger, delivery.way):
        raise Refused(missing)
    files, left_out = _fitting_files(run)
    plan = _plan_mail if delivery.way == Delivery.MAIL else _plan_chat
    return plan(delivery, run, files, left_out), left_out


def _fitting_files(run: Run) -> tuple[list[Artifact], str]:
    fitting: list[Artifact] = []
    others, room = [], MAX_FILE_BYTES
    for file in written_files(run):
        if file.size <= room and len(fitting) < MAX_FILES:
            fitting.append(file)
            room -= file.size
        else:
            others.append(file.name)
    named = ", ".join(others)[:500]
    return fitting, named and f"Left out, as the files are too many or too large: {named}."


def _mail_notice(delivery: Delivery) -> None:
    trigger = delivery.trigger
    mail.send(
        delivery.recipient,
        f"Your trigger “{trigger}” needs attention",
        "triggers/notice.txt",
        trigger=trigger,
        notice=delivery.notice,
        link=shareable_page_url(trigger.organization_id, "triggers:page", trigger.slug),
    )


def _plan_mail(delivery: Delivery, run: Run, files: list[Artifact], left_out: str) -> list[Part]:
    send = partial(
        mail.send,
        delivery.recipient,
        delivery.trigger.name,
        "triggers/output.txt",
        files=[(each.name, each.read(), each.media_type) for each in files],
        trigger=delivery.trigger,
        output=output_text(run),
        left_out=left_out,
    )
    return [Part(send)]


def _plan_chat(delivery: Delivery, run: Run, files: list[Artifact], left_out: str) -> list[Part]:
    trigger = delivery.trigger
    if (bot := sending_bot(trigger, delivery.way)) is None:
        raise Refused(missing_setup(trigger, delivery.way))
    ensure_identified(bot)
    app, output = bot.app, output_text(run, as_markdown=True)
    to = app.recipient_address(bot, delivery.recipient)
    heading = f"**{escape_markdown(trigger.name)}**, from {escape_markdown(trigger.creator.email)}"
    links = [f"[{escape_markdown(each.name)}]({file_link(delivery, each)})" for each in files]
    notes = [
        f"Files: {', '.join(links)}" if links and not app.takes_files else "",
        "*The output is too long for a chat, and is cut off here.*"
        if len(output) > MAX_REPLY_CHARACTERS
        else "",
        escape_markdown(left_out),
    ]
    texts = app.parts(f"{heading}\n\n{output[:MAX_REPLY_CHARACTERS]}")
    texts += app.parts("\n\n".join(filter(None, notes))) if any(notes) else []
    parts = []
    for number, text in enumerate(texts):
        post_id = f"{delivery.pk}.{number}"
        find = partial(app.find_sent, bot, to, post_id, delivery.created_at)
        send = partial(app.send, bot, to, text, post_id)
        parts.append(Part(send, find if app.confirms_messages else None))
    uploads = [partial(app.upload, bot, to, e.name, e.read()) for e in files if app.takes_files]
    return parts + [Part(each) for each in uploads]


@transaction.atomic
def _finish(delivery: Delivery, problem: str) -> None:
    trigger = delivery.trigger
    try:
        lock_trigger(trigger)
    except Refused:
        return
    held = DELIVERY_LEASE.held(delivery)
    if delivery.run is None:
        # The notice stays on the trigger's pages, whatever became of its mail.
        held.delete()
        return
    state = State.FAILED if problem else State.SENT
    if not DELIVERY_LEASE.release(held, state=state, problem=problem):
        return
    to = f"{delivery.recipient} ({way_label(delivery.way)})"
    audit(
        SYSTEM,
        "delivery_failed" if problem else "delivered",
        trigger,
        to=to,
        run=str(delivery.run_id),
    )
    if problem and delivery.recipient in trigger.deliver_to.get(delivery.way, ()):
        told = f"Sending a run’s output to {to} failed. {problem}"
        report_failure(trigger, Trigger.Failure.DELIVERY, told)
    elif not delivery.run.deliveries.exclude(state=State.SENT).exists():
        clear_failure(trigger, Trigger.Failure.DELIVERY)
