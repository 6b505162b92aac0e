import re
from smtplib import SMTPRecipientsRefused

import pytest
from django.core.mail import EmailMessage
from django.test import Client
from django.urls import reverse

from accounts.hand_over import hand_over
from accounts.members import change_member
from tests.support import make, triggers, workflows
from tests.support.triggers import COMPANY, LEAD
from triggers.firing.outside_approvers import send_approval_links
from triggers.firing.start import fire

BOSS = "boss@example.org"


def waiting_run(builder, approval):
    flow = workflows.workflow(builder, LEAD | {"approval": approval}, inputs=COMPANY)
    hook = triggers.trigger(builder, "webhook", flow, send_links_to=[BOSS])
    return make.work(fire(hook, {"company": "Initech"}).run)


def test_someone_without_a_login_is_mailed_the_link_once_and_decides(
    builder, account, upstream, mailoutbox
):
    run = waiting_run(builder, "public")
    send_approval_links()
    send_approval_links()
    [mail] = mailoutbox
    assert mail.to == [BOSS] and "Initech" not in mail.body
    Client().post(re.search(r"/approve/\S+", mail.body)[0], {"decision": "approve", "name": "Boss"})
    assert make.work(run).status == "succeeded"
    assert [each.credential for each in upstream.calls] == ["builder-key"]


@pytest.mark.parametrize("approval", ["required", "public"])
def test_no_link_is_sent_that_the_creator_could_not_have_passed_on(
    builder, teammate, account, mailoutbox, approval
):
    pause = waiting_run(builder, approval).pauses().get()
    pause.approvers.set([teammate] if approval == "public" else [])
    send_approval_links()
    assert mailoutbox == []


def test_the_addresses_are_checked_and_do_not_outlast_a_hand_over(
    hook, admin, builder, teammate, signed_in
):
    def save(typed):
        fields = {"name": "Form", "send_links_to": typed}
        answer = signed_in(builder).post(reverse("triggers:edit", args=[hook.slug]), fields)
        hook.refresh_from_db()
        return answer

    assert "Enter a valid email address" in save("boss").text
    assert "Name at most 5." in save(", ".join(f"{n}@example.org" for n in range(6))).text
    save(" Boss@Example.org\r\n")
    assert hook.send_links_to == [BOSS]
    change_member(admin, builder, role="member", is_active=False)
    hand_over(admin, hook, teammate)
    hook.refresh_from_db()
    assert hook.send_links_to == []


def test_an_address_that_is_refused_holds_up_no_other_and_is_tried_again(
    builder, account, mailoutbox, monkeypatch
):
    def refuse_the_boss(message):
        if message.to == [BOSS]:
            raise SMTPRecipientsRefused({})
        mailoutbox.append(message)

    waiting_run(builder, "public")
    builder.triggers.update(send_links_to=[BOSS, "deputy@example.org"])
    with monkeypatch.context() as patch:
        patch.setattr(EmailMessage, "send", refuse_the_boss)
        send_approval_links()
    send_approval_links()
    assert [each.to for each in mailoutbox] == [["deputy@example.org"], [BOSS]]


def test_a_sweep_mails_only_so_many_links(builder, account, mailoutbox, monkeypatch):
    monkeypatch.setattr("triggers.firing.outside_approvers.MAX_MAILS_A_SWEEP", 1)
    hook = waiting_run(builder, "public").firing.trigger
    hook.send_links_to = [BOSS, "deputy@example.org"]
    hook.save()
    for sent in (1, 2):
        send_approval_links()
        assert len(mailoutbox) == sent
