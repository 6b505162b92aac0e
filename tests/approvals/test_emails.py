import smtplib

from django.core.mail.backends.locmem import EmailBackend

from accounts.audit import OPERATOR
from accounts.members import change_member
from approvals.emails import mark_watching
from approvals.pauses import approve, open_pause
from approvals.public_links import public_link
from approvals.tasks import email_deciders


def test_an_approval_that_nobody_watches_is_mailed_once(approval, time_passes, mailoutbox):
    pause = approval({"id": "a private value"})
    email_deciders()
    assert mailoutbox == []
    for _ in range(3):
        time_passes(minutes=10)
        email_deciders()
    [mail] = mailoutbox
    assert mail.to == ["builder@example.com"]
    assert mail.subject == "Approval needed: CRM: Delete contact"
    assert f"/approvals/{pause.pk}/" in mail.body
    assert "a private value" not in mail.body and "/approve/" not in mail.body


def test_the_email_waits_until_the_decider_stops_watching(
    approval, builder, time_passes, mailoutbox
):
    pause = approval()
    for _ in range(8):
        time_passes(seconds=15)
        mark_watching(builder, [pause.job])
        email_deciders()
    assert mailoutbox == []
    time_passes(seconds=46)
    mark_watching(builder, ["test.another"])
    email_deciders()
    assert len(mailoutbox) == 1


def test_named_approvers_are_mailed_though_the_run_as_member_is_watching(
    approval, builder, teammate, admin, time_passes, mailoutbox
):
    change_member(OPERATOR, teammate, role="member", is_active=False)
    pause = approval(approvers=[teammate, admin], allow_public_access=True)
    time_passes(minutes=1)
    mark_watching(builder, [pause.job])
    email_deciders()
    [mail] = mailoutbox
    assert mail.to == [admin.email] and public_link(pause) in mail.body


def test_no_email_is_sent_for_a_question_or_for_what_is_settled(
    approval, question, builder, time_passes, mailoutbox
):
    approval()
    time_passes(hours=24)
    approve(builder, approval())
    question()
    time_passes(minutes=1)
    email_deciders()
    assert mailoutbox == []


def test_a_refused_email_is_tried_again_and_the_others_are_not_repeated(
    approval, teammate, admin, time_passes, mailoutbox, monkeypatch
):
    approval(approvers=[teammate, admin])
    deliver, full_mailboxes = EmailBackend.send_messages, {teammate.email}

    def deliver_unless_full(backend, messages):
        if messages[0].to[0] in full_mailboxes:
            raise smtplib.SMTPDataError(452, b"Mailbox full")
        return deliver(backend, messages)

    monkeypatch.setattr(EmailBackend, "send_messages", deliver_unless_full)
    time_passes(minutes=1)
    email_deciders()
    full_mailboxes.clear()
    time_passes(minutes=5)
    email_deciders()
    assert [mail.to for mail in mailoutbox] == [[admin.email], [teammate.email]]


def test_sweeps_that_overlap_send_each_email_once(approval, time_passes, mailoutbox, monkeypatch):
    approval()
    approval()
    deliver = EmailBackend.send_messages

    def deliver_during_another_sweep(backend, messages):
        monkeypatch.undo()
        email_deciders()
        return deliver(backend, messages)

    monkeypatch.setattr(EmailBackend, "send_messages", deliver_during_another_sweep)
    time_passes(minutes=1)
    email_deciders()
    assert len({mail.body for mail in mailoutbox}) == len(mailoutbox) == 2


def test_the_email_does_not_call_every_request_a_tool_call(builder, time_passes, mailoutbox):
    open_pause(builder, "approval", "Let Ann reply in a Slack thread")
    time_passes(minutes=10)
    email_deciders()
    assert "Let Ann reply" in mailoutbox[0].body and "call" not in mailoutbox[0].body.lower()
