import pytest
from asgiref.sync import async_to_sync, sync_to_async
from channels.testing import WebsocketCommunicator
from django.db import connection
from django.test.utils import CaptureQueriesContext

from accounts.audit import OPERATOR
from accounts.members import add_member, change_member
from accounts.sockets import ACCESS_LOST
from approvals.inbox import PAGE_SIZE
from approvals.pauses import approve
from core.web import live_updates
from pinkfish.asgi import application

pytestmark = pytest.mark.postgres


def count_on(page):
    return page.text.partition('aria-live="polite">')[2].partition("<")[0]


def test_the_inbox_holds_and_counts_the_approvals_that_are_mine_to_decide(
    approval, question, builder, teammate, admin, signed_in
):
    approval({"id": "builders-own"})
    approval({"id": "named-one"}, approvers=[teammate])
    question()
    mine, theirs, admins = (signed_in(m).get("/approvals/") for m in (builder, teammate, admin))
    assert [count_on(page) for page in (mine, theirs, admins)] == ["1", "1", ""]
    assert "builders-own" in mine.text and "builders-own" not in theirs.text
    assert "named-one" in theirs.text and "Someone else decides" in mine.text
    assert "Which way?" in mine.text
    assert "Nothing to approve" in admins.text and "Delete contact" not in admins.text


def test_an_overdue_approval_leaves_the_inbox_before_any_sweep(
    approval, builder, signed_in, time_passes
):
    approval()
    time_passes(hours=24)
    page = signed_in(builder).get("/approvals/")
    assert count_on(page) == "" and "Nothing to approve" in page.text and "Expired" in page.text


def test_a_decision_is_listed_once_for_the_run_as_and_for_each_approver(
    approval, builder, teammate, admin, signed_in
):
    approve(teammate, approval(approvers=[builder, teammate]))
    pages = [signed_in(each).get("/approvals/").text for each in (builder, teammate, admin)]
    assert [page.count("Approved</strong> by teammate") for page in pages] == [1, 1, 0]


def test_the_inbox_has_pages_and_a_constant_number_of_queries(approval, teammate, signed_in):
    client = signed_in(teammate)

    def queries_after_adding(count):
        for _ in range(count):
            approval(approvers=[teammate])
            approve(teammate, approval(approvers=[teammate]))
        with CaptureQueriesContext(connection) as queries:
            client.get("/approvals/")
        return len(queries)

    assert queries_after_adding(1) == queries_after_adding(PAGE_SIZE)
    assert client.get("/approvals/?page=2").text.count("Approval needed") == 1


def test_an_approvals_page_opens_for_its_run_as_and_its_approvers_only(
    approval, builder, teammate, admin, outsider, signed_in, client
):
    path = f"/approvals/{approval(approvers=[teammate]).pk}/"
    statuses = [signed_in(m).get(path).status_code for m in (builder, teammate, admin, outsider)]
    assert statuses == [200, 200, 404, 404]
    assert client.get(path).status_code == 302


def test_a_link_into_another_of_my_organizations_switches_to_it(
    approval, organization, outsider, signed_in
):
    guest = add_member(OPERATOR, organization, outsider.email)
    page = signed_in(outsider).get(f"/approvals/{approval(approvers=[guest]).pk}/", follow=True)
    assert "contact-7" in page.text


async def socket_of(client):
    session = client.cookies["sessionid"].value if client.cookies else ""
    headers = {"host": "localhost", "origin": "http://localhost", "cookie": f"sessionid={session}"}
    pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
    socket = WebsocketCommunicator(application, "/ws/approvals/", pairs)
    await socket.connect(timeout=30)
    return socket


@pytest.fixture
def without_polling(monkeypatch, transactional_db):
    monkeypatch.setattr(live_updates, "POLL_SECONDS", 600)


def test_every_open_tab_is_sent_the_new_count(
    without_polling, approval, teammate, signed_in, client
):
    browser = signed_in(teammate)

    @async_to_sync
    async def scene():
        visitor = await socket_of(client)
        assert await visitor.receive_output(30) == {"type": "websocket.close", "code": ACCESS_LOST}
        await visitor.disconnect()
        tabs = [await socket_of(browser), await socket_of(browser)]

        async def counts():
            return [(await tab.receive_json_from(30))["count"] for tab in tabs]

        assert await counts() == [0, 0]
        pause = await sync_to_async(approval)(approvers=[teammate])
        assert await counts() == [1, 1]
        await sync_to_async(approve)(teammate, pause)
        assert await counts() == [0, 0]
        for tab in tabs:
            await tab.disconnect()

    scene()


@pytest.mark.parametrize("loss", ["sign-out", "deactivation", "new password"])
def test_an_open_socket_ends_with_its_access(without_polling, approval, teammate, signed_in, loss):
    browser = signed_in(teammate)

    def lose_access():
        if loss == "sign-out":
            browser.logout()
        elif loss == "deactivation":
            change_member(OPERATOR, teammate, role="member", is_active=False)
        else:
            teammate.user.set_password("another password")
            teammate.user.save()
        approval(approvers=[teammate])

    @async_to_sync
    async def scene():
        tab = await socket_of(browser)
        await tab.receive_json_from(30)
        await sync_to_async(lose_access)()
        assert await tab.receive_output(30) == {"type": "websocket.close", "code": ACCESS_LOST}
        await tab.disconnect()

    scene()
