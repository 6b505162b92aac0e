"""A trigger's output reaches its recipients once, and its failures reach its creator."""

import re
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from django.utils import timezone

from accounts import mail
from tests.support import make, triggers, workflows
from tests.support.ports import free_port
from tests.support.slack import CHANNEL, Slack
from tests.support.teams import Teams, chat_with
from triggers.delivery import sending
from triggers.firing.start import fire
from triggers.lifecycle.actions import hand_over_trigger
from triggers.models import Delivery, Trigger
from triggers.tasks import send_deliveries

CSV = "company\nGlobex\n"
REPORT = {
    "id": "report",
    "tool": "artifacts_write_artifact",
    "arguments": {"name": "leads.csv", "content": CSV},
}
BIG = {"id": "big", "tool": "crm_big", "arguments": {"size": 30_000}}
OPS = "ops@example.org"
SALES = "19:sales@thread.tacv2"


class MailServer:
    """Answers each message with the next of `answers`. With None it takes one and hangs up."""

    def __init__(self):
        self.messages, self.answers = [], []

    async def handle_DATA(self, server, _session, envelope):
        answer = self.answers.pop(0) if self.answers else "250 OK"
        if answer in (None, "250 OK"):
            self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        if answer is None:
            server.transport.abort()
        return answer or "250 OK"

    def to(self, address):
        return [each for each in self.messages if each["To"] == address]


@pytest.fixture
def smtp(settings):
    controller = Controller(handler := MailServer(), hostname="127.0.0.1", port=free_port())
    controller.start()
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", controller.port
    yield handler
    controller.stop()


@pytest.fixture
def report(builder, account):
    """Makes a trigger with these recipients, and fires it."""

    def fire_report(**deliver_to):
        made = workflows.workflow(builder, BIG, REPORT, output="One lead.")
        hook = triggers.trigger(builder, "webhook", made, name="Leads", deliver_to=deliver_to)
        assert make.work(fire(hook, {}).run).status == "succeeded"
        return hook

    return fire_report


def sweep(times=3):
    for _ in range(times):
        Delivery.objects.exclude(due_at=None).update(due_at=timezone.now())
        send_deliveries()
    return Trigger.objects.get()


def test_the_output_and_its_files_are_mailed_once_when_the_server_takes_them(report, smtp):
    smtp.answers = ["451 Try later"]
    report(mail=[OPS])
    assert sweep().failures == {}
    [message] = smtp.messages
    assert (message["To"], message["Subject"]) == (OPS, "Leads")
    assert message.get_body().get_content().startswith("One lead.")
    [file] = message.iter_attachments()
    assert file.get_filename() == "leads.csv" and b"Globex" in file.get_payload(decode=True)


@pytest.mark.parametrize(
    ("answer", "arrived", "told"), [("550 No", 0, "did not accept"), (None, 1, "may or may not")]
)
def test_a_mail_that_is_refused_or_in_doubt_is_told_and_not_repeated(
    report, smtp, builder, signed_in, answer, arrived, told
):
    smtp.answers = [answer]
    hook = report(mail=[OPS])
    assert told in sweep().notice
    assert (len(smtp.to(OPS)), len(smtp.to(builder.email))) == (arrived, 1)
    page = signed_in(builder).get(f"/triggers/{hook.slug}/").text
    assert "Failing" in page and f"Sending to {OPS} failed." in page


def test_a_worker_that_dies_after_sending_causes_no_second_mail(report, mailoutbox, monkeypatch):
    def send_and_die(*arguments, send=mail.send, **facts):
        send(*arguments, **facts)
        raise SystemExit

    report(mail=[OPS])
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(mail, "send", send_and_die)
        send_deliveries()
    assert "may or may not" in sweep().notice
    assert [each.to for each in mailoutbox] == [[OPS], ["builder@example.com"]]


def test_files_that_do_not_fit_are_named(report, mailoutbox, monkeypatch):
    monkeypatch.setattr(sending, "MAX_FILE_BYTES", 5)
    report(mail=[OPS])
    assert "leads.csv" in sweep().notice
    assert "leads.csv" in mailoutbox[0].body and not mailoutbox[0].attachments


def test_nothing_is_sent_for_a_creator_who_has_handed_over(report, teammate, mailoutbox):
    hand_over_trigger(teammate, report(mail=[OPS]), teammate)
    assert sweep().deliver_to == {} and mailoutbox == []


def test_slack_gets_the_output_and_files_once_though_an_answer_is_lost(report, admin, settings):
    with Slack().running(settings) as slack:
        slack.install_shared(admin)
        slack.fail("chat.postMessage", 503, after_doing_it=True)
        report(slack=[CHANNEL, "teammate@example.com"])
        assert sweep().failures == {}
    for channel in CHANNEL, "DUTEAMMATE":
        [text] = slack.texts(channel)
        assert "One lead." in text and "builder@example.com" in text
    assert sorted(each[:2] for each in slack.shared_files) == [
        (CHANNEL, "leads.csv"),
        ("DUTEAMMATE", "leads.csv"),
    ]


def test_teams_gets_links_to_the_files_which_open_for_members_only(
    report, admin, teammate, outsider, settings, signed_in, client
):
    with Teams().running(settings) as teams:
        teams.install_shared(admin)
        teams.say("teammate", "Hello")
        report(teams=[SALES, teammate.email, "stranger@example.com"])
        assert "stranger@example.com (Teams) failed" in sweep().notice
    output, files = teams.texts(SALES)
    assert "One lead." in output and output in teams.texts(chat_with("teammate"))
    [path] = re.findall(r'href="https?://[^/]+([^"]+)"', files)
    assert b"Globex" in signed_in(teammate).get(path).getvalue()
    assert [each.get(path).status_code for each in (signed_in(outsider), client)] == [404, 302]


def test_the_creator_names_recipients_in_the_settings(hook, builder, signed_in):
    browser, address = signed_in(builder), f"/triggers/{hook.slug}/settings/"
    typed = {
        "name": "Leads",
        "mail": OPS,
        "slack": "https://acme.slack.com/archives/C0123ABCD",
        "teams": "https://teams.microsoft.com/l/channel/19%3Asales%40thread.tacv2/Sales?groupId=1",
    }
    assert "the link to a channel" in browser.post(address, typed | {"slack": "#sales"}).text
    browser.post(address, typed)
    assert sweep(0).deliver_to == {"mail": [OPS], "slack": ["C0123ABCD"], "teams": [SALES]}


def test_failed_runs_bring_one_mail_and_show_until_a_run_succeeds(
    hook, builder, upstream, smtp, signed_in
):
    def refuse(call):
        raise ValueError(f"No such company as {call.arguments['company']}")

    smtp.answers = [None]
    upstream.add_tool("create_lead", handler=refuse)
    for company in "Globex", "Initech":
        make.work(fire(hook, {"company": company}).run)
    assert sweep().notice.startswith("A run failed.")
    # The first one's answer was lost, and a notice had rather arrive twice than not at all.
    assert len(smtp.to(builder.email)) == 2
    make.work(fire(hook, {"company": "Hooli"}).run)
    assert "Failing" in signed_in(builder).get("/triggers/").text
    upstream.reset()
    make.work(fire(hook, {"company": "Globex"}).run)
    assert sweep().notice == "" and len(smtp.messages) == 2
    assert "Failing" not in signed_in(builder).get("/triggers/").text
