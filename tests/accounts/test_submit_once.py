"""A submit acts once, and in the organization of its page."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.db.models import F
from django.test import Client
from django.urls import reverse

from accounts import submit_once
from accounts.audit import OPERATOR
from accounts.joining.invitations import invitation_link, invite
from accounts.members import add_member
from accounts.models import Member
from accounts.models.submits import Submit
from agents.models import Agent
from approvals.models import Pause
from approvals.public_links import public_link
from connections.servers import change_server
from pinkfish.tasks import erase_submits
from runs.models import Run
from tests.support import make
from tests.support.calls import call_tool
from tests.support.forms import form_at
from tests.support.model_server import call
from tests.support.page_forms import form_of
from tools.artifacts import save_artifact

pytestmark = pytest.mark.postgres

PASSWORD = "a long way to the sea"


@pytest.fixture
def client(builder, signed_in):
    return signed_in(builder)


@pytest.fixture
def twin(builder, outsider):
    """The builder as a member of a second organization."""
    return add_member(OPERATOR, outsider.organization, builder.email)


@pytest.fixture
def approval(builder, crm, model):
    make.connection(builder, crm)
    model.script(call("crm_delete_contact", {"id": "1"}))
    make.chat(builder, make.agent(builder, crm))
    return Pause.objects.get()


def switch(client, member):
    client.post(f"/organizations/{member.organization_id}/switch/")


def let_pass(**time):
    ago = timedelta(**time)
    Submit.objects.update(created_at=F("created_at") - ago, answered_at=F("answered_at") - ago)


@pytest.mark.django_db(transaction=True)
def test_a_repeat_waits_for_the_first_submit_and_gets_its_response(builder, signed_in, monkeypatch):
    form = form_at(signed_in(builder), "/agents/new/")
    is_waiting, wait_for_answer = threading.Event(), submit_once._wait_for_answer
    monkeypatch.setattr(
        submit_once, "_wait_for_answer", lambda digest: is_waiting.set() or wait_for_answer(digest)
    )
    new_agent = Agent.__init__

    def hold_the_first(self, *args, **kwargs):
        assert is_waiting.wait(60)
        new_agent(self, *args, **kwargs)

    monkeypatch.setattr(Agent, "__init__", hold_the_first)

    def send(client):
        try:
            return form.send(client, name="Support")
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        responses = list(pool.map(send, [signed_in(builder) for _ in range(3)]))
    assert Agent.objects.count() == 1
    assert {(each.status_code, each.url) for each in responses} == {(302, "/agents/support/")}


def test_a_form_that_failed_is_corrected_and_sent_with_the_same_token(client, builder):
    form = form_at(client, "/tokens/")
    assert b"required" in form.send(client, name="").content
    assert b"is ready" in form.send(client, name="Laptop").content
    assert builder.tokens.count() == 1


def test_a_refused_submit_may_be_sent_again_once_its_cause_has_passed(client, builder):
    agent = make.agent(builder)
    form = form_at(client, f"/chat/new/{agent.slug}/")
    Agent.objects.update(enabled=False)
    assert form.send(client, message="Hello").status_code == 409
    Agent.objects.update(enabled=True)
    assert form.send(client, message="Hello").status_code == 302
    assert Run.objects.count() == 1


def test_a_submit_that_met_the_sign_in_page_acts_after_signing_in(client, builder):
    form = form_at(client, "/agents/new/")
    client.logout()
    assert form.send(client, name="Support").url.startswith("/accounts/login/")
    client.force_login(builder.user)
    assert form.send(client, name="Support").url == "/agents/support/"


def test_the_same_thing_is_done_again_from_a_form_shown_again(client):
    for _ in range(2):
        form_at(client, "/agents/new/").send(client, name="Support")
    assert Agent.objects.count() == 2


def test_a_message_with_another_file_is_another_message(client, builder):
    form = form_at(client, f"/chat/new/{make.agent(builder).slug}/")
    for content in (b"one", b"one", b"two"):
        form.send(client, message="Read", files=SimpleUploadedFile("a.txt", content))
    assert Run.objects.count() == 2


def test_a_token_shown_once_reaches_a_double_click_and_is_not_kept(client, builder, signed_in):
    form = form_at(client, "/tokens/")
    first, second = form.send(client, name="Laptop"), form.send(client, name="Laptop")
    jwt = re.search(r'id="new-token">(.+?)<', first.text)[1]
    assert jwt in second.text
    assert jwt not in str(list(Submit.objects.values()))
    assert jwt not in form.send(signed_in(builder), name="Laptop").text

    let_pass(minutes=3)
    late = form.send(client, name="Laptop")
    assert submit_once.ALREADY_SENT in late.text and jwt not in late.text
    assert builder.tokens.count() == 1
    erase_submits()
    assert list(Submit.objects.values_list("whole_response", "bare_response")) == [("", "")]


def test_a_repeat_hours_later_still_leads_to_what_was_made_and_a_day_later_is_forgotten(client):
    form = form_at(client, "/agents/new/")
    form.send(client, name="Support")
    let_pass(hours=23)
    erase_submits()
    assert form.send(client, name="Support").url == "/agents/support/"
    let_pass(hours=2)
    erase_submits()
    assert not Submit.objects.exists()


def test_a_submit_whose_process_died_is_not_done_again(client):
    form = form_at(client, "/agents/new/")
    form.send(client, name="Support")
    Submit.objects.update(answered_at=None, whole_response="", bare_response="")
    let_pass(minutes=3)
    assert submit_once.OUTCOME_UNKNOWN in form.send(client, name="Support").text
    assert Agent.objects.count() == 1


@pytest.mark.parametrize("first_answer_arrived", [True, False])
def test_accepting_an_invitation_twice_signs_in_that_browser_and_no_other(
    admin, first_answer_arrived
):
    invitation = invite(admin, admin.organization, "new@example.com")
    path = urlsplit(invitation_link(admin, invitation)).path
    browser, other = Client(enforce_csrf_checks=True), Client(enforce_csrf_checks=True)
    form = form_at(browser, path)
    other.get(path)
    before = browser.cookies["csrftoken"].value
    assert form.send(browser, name="New", password=PASSWORD).url == "/"
    if not first_answer_arrived:
        browser.cookies.clear()
        browser.cookies["csrftoken"] = before
    assert form.send(browser, name="New", password=PASSWORD).url == "/"
    assert browser.get("/").status_code == 200
    form.send(other, name="New", password=PASSWORD)
    assert other.get("/").url.startswith("/accounts/login/")


def test_approving_twice_by_public_link_is_no_failure(approval):
    Pause.objects.update(allow_public_access=True)
    approval.refresh_from_db()
    visitor = Client()
    form = form_at(visitor, urlsplit(public_link(approval)).path)
    statuses = [form.send(visitor, name="Kim", decision="approve").status_code for _ in range(2)]
    assert statuses == [200, 200]


def test_an_older_tab_goes_on_in_its_organization_and_leaves_the_newer_one_alone(
    client, builder, twin
):
    form = form_at(client, "/agents/new/")
    switch(client, twin)
    editor = client.get(form.send(client, name="Support").url)
    assert editor.status_code == 200 and editor.wsgi_request.member == builder
    assert Agent.objects.get().organization == builder.organization
    assert client.get("/").wsgi_request.member == twin


def test_switching_from_an_older_tab_leads_to_the_chosen_organization(client, twin):
    form = form_at(client, "/", f"/organizations/{twin.organization_id}/switch/")
    switch(client, twin)
    assert client.get(form.send(client).url).wsgi_request.member == twin


def test_a_page_of_an_organization_that_one_has_left_is_refused(client, builder, twin):
    switch(client, twin)
    form = form_at(client, "/agents/new/")
    Member.objects.filter(pk=twin.pk).update(is_active=False)
    response = form.send(client, name="Support")
    assert response.status_code == 409 and "not an active member" in response.text
    assert not Agent.objects.exists()


def test_naming_an_organization_gives_no_way_into_it(client, outsider):
    named = str(outsider.organization_id)
    assert client.get("/", {"_organization": named}).status_code == 409
    client.cookies["tab_organization"] = named
    assert client.get("/").wsgi_request.member.organization.slug == "acme"


def test_the_approvals_count_covers_every_organization_and_the_inbox_leads_there(
    client, twin, approval
):
    switch(client, twin)
    inbox = client.get("/approvals/").text
    assert re.search(r'id="approvals-count"[^>]*>1<', inbox)
    link = re.search(r'href="([^"]+)">1 call waits for you in Acme', inbox)[1]
    assert f"pause-{approval.pk}" in client.get(link).text


def test_a_link_to_connect_an_account_opens_the_server_of_the_calls_organization(
    client, builder, twin, crm, upstream
):
    make.server(twin, upstream, slug="crm", name="Another CRM")
    refused = call_tool(make.context(builder, surface="gateway"), "crm_whoami", {})
    switch(client, twin)
    link = re.search(r"/tools/servers/crm/[\w?=-]*", str(vars(refused)))[0]
    assert client.get(link).context["server"] == crm


@pytest.mark.django_db(transaction=True)
def test_of_two_saves_at_the_same_moment_the_later_gets_the_notice(
    builder, crm, signed_in, monkeypatch
):
    clients = {name: signed_in(builder) for name in ("One", "Two")}
    forms = {name: form_of(each.get("/tools/servers/crm/edit/")) for name, each in clients.items()}
    both_arrived, wait_for_answer = threading.Barrier(2, timeout=60), submit_once._wait_for_answer

    def after_both_arrived(action):
        return lambda *args: (both_arrived.wait(), action(*args))[1]

    monkeypatch.setattr(submit_once, "_wait_for_answer", after_both_arrived(wait_for_answer))
    monkeypatch.setattr("tools.servers.views.change_server", after_both_arrived(change_server))

    def save(name):
        try:
            return "Someone else changed" in forms[name].send(clients[name], name=name).text
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        is_refused = dict(zip(forms, pool.map(save, forms), strict=True))
    crm.refresh_from_db()
    assert [name for name in forms if not is_refused[name]] == [crm.name]


def test_a_save_whose_process_died_does_not_hold_up_the_next_for_ever(crm, client):
    submit_once._lock_address("/tools/servers/crm/edit/")
    let_pass(minutes=3)
    form_of(client.get("/tools/servers/crm/edit/")).send(client, name="Sales")
    crm.refresh_from_db()
    assert crm.name == "Sales"


def test_a_link_with_an_id_opens_from_a_persons_other_organization(
    builder, twin, teammate, client, signed_in
):
    artifact = save_artifact(builder, "chat", "notes.txt", b"Notes", "text/plain")
    link = reverse("artifacts:download", args=[artifact.pk])
    switch(client, twin)
    assert client.get(link).getvalue() == b"Notes"
    assert client.get(link, {"_organization": twin.organization_id}).status_code == 404
    assert signed_in(teammate).get(link).status_code == 404
    page = client.get(reverse("artifacts:preview", args=[artifact.pk]))
    assert page.wsgi_request.member == builder
    assert client.get("/agents/").wsgi_request.member == twin
