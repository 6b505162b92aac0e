import pytest
from django.core import mail as sent

from accounts.hand_over import hand_over
from accounts.mail import send
from accounts.members import change_member
from accounts.models import Level
from accounts.sharing import share
from core.errors import Refused
from runs.models import Run
from tests.support import make, workflows
from tests.support.kinds import SENDER, configured, letter, settings_form
from tests.support.model_server import say
from tools.models import Artifact
from triggers.delivery.ended_runs import handle_ended_runs
from triggers.delivery.sending import send_due_deliveries
from triggers.email.addresses import address_of, find_trigger_by_address
from triggers.email.delivery import deliver
from triggers.email.reading import parse_mail
from triggers.firing.start import MAX_TEXT_CHARACTERS
from triggers.review.dependencies import published_dependencies
from triggers.review.unsafe_inputs import find_unsafe_inputs


def arrive(trigger, message, return_path=SENDER):
    deliver(trigger, parse_mail(message.as_bytes(), return_path))


def test_a_message_id_starts_one_run(inbox):
    for text in ("First", "Sent again"):
        arrive(inbox, letter(text=text, Message_ID="<one@example.org>"))
    assert Run.objects.get().input["text"] == "First"


@pytest.mark.parametrize(("date", "runs"), [("Mon, 01 Jun 2026 09:00:00 +0000", 1), (None, 2)])
def test_without_a_message_id_the_date_tells_a_mail_that_is_sent_again(inbox, date, runs):
    for _ in range(2):
        arrive(inbox, letter(Message_ID=None, Date=date))
    assert Run.objects.count() == runs


def test_an_agent_gets_the_instruction_the_mail_and_its_files(builder):
    trigger = configured(builder, "email", make.agent(builder), message="File this.")
    message = letter()
    message.add_attachment("a,b", subtype="csv", filename="../rows.csv")
    arrive(trigger, message)
    run, artifact = Run.objects.get(), Artifact.objects.get()
    assert run.input["message"] == (
        f"File this.\n\nAn email arrived.\nFrom: {SENDER}\nSubject: Globex\n\nPlease call us."
    )
    assert run.input["attachments"] == [{"id": str(artifact.pk), "name": ".._rows.csv"}]
    assert (artifact.scope, artifact.member, run.started_by) == (run.scope, builder, SENDER)


def test_a_long_text_goes_on_in_an_attachment(inbox):
    text = "word\n" * MAX_TEXT_CHARACTERS + "end"
    arrive(inbox, letter(text=text))
    assert Run.objects.get().input["text"].endswith("whole-mail.txt.]")
    assert Artifact.objects.get().read().decode() == text


def test_a_forwarded_approval_link_does_not_reach_the_run(inbox):
    arrive(inbox, letter(text=f"See /approve/pfa_{'a' * 72}/"))
    assert Run.objects.get().input["text"] == "See /approve/[hidden]/"


def test_only_allowed_senders_start_runs(builder, intake, dns):
    typed = '"Boss, The" <Boss@Example.com>; Globex.example\n*@initech.example,'
    trigger = configured(builder, "email", intake, senders=typed)
    for sender in ("BOSS@example.com", "a@globex.example", "b@initech.example"):
        deliver(trigger, parse_mail(dns.sign(letter(From=sender)), SENDER))
    for sender in ("a@example.com", "a@notglobex.example", "a@sub.globex.example", None):
        with pytest.raises(Refused, match="not allowed"):
            arrive(trigger, letter(From=sender))
    assert (Run.objects.count(), trigger.firings.filter(run=None).count()) == (3, 4)
    assert "neither" in str(settings_form(builder, "email", intake, senders=["the boss"]).errors)


def test_automatic_mail_starts_no_run_and_the_history_says_why(builder, intake, settings):
    trigger = configured(builder, "email", intake, bulk=True)
    report = letter()
    report.make_mixed()
    report.set_type("multipart/report")
    for message, return_path, reason in [
        (letter(Auto_Submitted="Auto-Replied (vacation)"), SENDER, "automatic reply"),
        (letter(Auto_Submitted="auto-generated", In_Reply_To="<a@b>"), SENDER, "automatic reply"),
        (letter(X_Autoreply="yes"), SENDER, "automatic reply"),
        (letter(), "<>", "bounce"),
        (letter(From="MAILER-DAEMON@example.org"), SENDER, "bounce"),
        (report, SENDER, "bounce"),
        (letter(From=settings.DEFAULT_FROM_EMAIL), SENDER, "Pinkfish sent it"),
    ]:
        arrive(trigger, message, return_path)
        assert reason in trigger.firings.first().refusal
    assert not Run.objects.exists()


@pytest.mark.parametrize(("bulk", "runs"), [(False, 1), (True, 4)])
def test_lists_and_notifications_start_runs_only_if_asked_for(builder, intake, bulk, runs):
    trigger = configured(builder, "email", intake, bulk=bulk)
    for headers in (
        {"List_Id": "<news.example.org>"},
        {"Precedence": "Bulk"},
        {"Auto_Submitted": "auto-generated"},
        {"Auto_Submitted": "no"},
    ):
        arrive(trigger, letter(**headers))
    assert Run.objects.count() == runs


def test_pinkfishs_own_mail_is_ignored_even_under_another_sender(inbox):
    send(address_of(inbox), "Confirm", "accounts/mail/confirm.txt", link="")
    message = sent.outbox[0].message()
    message.replace_header("From", "rewritten@example.org")
    arrive(inbox, message)
    assert "notification" in inbox.firings.get().refusal


def test_a_responder_that_does_not_mark_its_replies_is_cut_off(inbox, monkeypatch):
    monkeypatch.setattr("triggers.email.delivery.MAX_REPLIES", "2/h")
    for count in range(5):
        arrive(inbox, letter("Re: " * count + "Globex"))
    arrive(inbox, letter("Re: Another matter"))
    assert Run.objects.count() == 4


def test_a_manager_rotates_the_address(builder, teammate, inbox, signed_in):
    former, path = address_of(inbox), f"/triggers/{inbox.slug}/new-address/"
    share(builder, inbox, teammate, Level.RUN)
    assert signed_in(teammate).post(path).status_code == 404
    assert find_trigger_by_address(former) == inbox
    assert signed_in(builder).post(path).status_code == 302
    assert (find_trigger_by_address(former), find_trigger_by_address(address_of(inbox))) == (
        None,
        inbox,
    )


def test_only_managers_see_the_address(builder, teammate, inbox, signed_in):
    share(builder, inbox, teammate, Level.RUN)
    pages = [signed_in(each).get(f"/triggers/{inbox.slug}/") for each in (builder, teammate)]
    assert [(page.status_code, address_of(inbox) in page.text) for page in pages] == [
        (200, True),
        (200, False),
    ]


def test_handing_it_over_changes_the_address(admin, builder, teammate, inbox):
    former = address_of(inbox)
    change_member(admin, builder, role="member", is_active=False)
    hand_over(admin, inbox, teammate)
    assert find_trigger_by_address(former) is None


def test_what_a_mail_supplies_is_checked_as_unsafe_input(builder, account):
    text = {"type": "string"}
    step = {
        "id": "say",
        "tool": "crm_echo",
        "arguments": {"text": "{{inputs.subject}}{{inputs.team}}"},
    }
    flow = workflows.workflow(
        builder, step, inputs={"subject": text, "team": text | {"default": "a"}}
    )
    trigger = configured(builder, "email", flow, on=False)
    assert [
        each.source for each in find_unsafe_inputs(trigger, published_dependencies(trigger))
    ] == ["subject"]


def test_a_workflow_that_needs_what_no_mail_has_cannot_be_switched_on(builder, new_lead):
    with pytest.raises(Refused, match="cannot supply the input “company”"):
        configured(builder, "email", new_lead)


@pytest.mark.parametrize("is_genuine", [True, False])
def test_only_a_verified_sender_is_told_of_an_attachment_that_was_not_read(
    builder, model, monkeypatch, is_genuine
):
    monkeypatch.setattr("triggers.email.delivery.is_verified", lambda _: is_genuine)
    model.script(say("Filed."))
    message = letter()
    message.add_attachment(b"%PDF-broken", "application", "pdf", filename="scan.pdf")
    arrive(configured(builder, "email", make.agent(builder)), message)
    make.work()
    handle_ended_runs()
    send_due_deliveries()
    assert [(e.to, "scan.pdf" in e.body) for e in sent.outbox] == [([SENDER], True)] * is_genuine
