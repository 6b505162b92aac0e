import pytest
from django.urls import reverse

from accounts.models import AuditEntry, Level
from accounts.sharing import share, unshare
from connections.actions import (
    check_connection,
    connect_with_key,
    delete_connection,
    reconnect_with_key,
    rename_connection,
)
from connections.client import pool
from connections.models import Connection
from connections.resolver import Use, resolve
from connections.servers import set_organization_account
from core.background import app
from core.errors import Refused
from tests.support import make
from tests.support.calls import call_upstream
from tests.support.waiting import wait_until


def credential_of(connection, upstream):
    connection.refresh_from_db()
    call_upstream(connection.server, connection, "whoami", {})
    return upstream.calls[-1].credential


def test_key_pasted_with_a_newline_works(builder, crm, upstream):
    connection = connect_with_key(builder, crm, " builder-key\r\n")
    assert credential_of(connection, upstream) == "builder-key"


def test_key_that_the_server_refuses_is_neither_kept_nor_shown(builder, crm, signed_in):
    form = {"key": "mistyped-key", "name": "Work"}
    shown = signed_in(builder).post(reverse("connections:connect", args=["crm"]), form).text
    assert "CRM did not accept this key." in shown
    assert 'value="Work"' in shown
    assert "mistyped-key" not in shown
    assert not Connection.objects.exists()


def test_new_credentials_lead_to_a_sync(
    builder, crm, monkeypatch, django_capture_on_commit_callbacks
):
    sent = []
    monkeypatch.setattr(app, "send_task", lambda *task, **_: sent.append(task))
    with django_capture_on_commit_callbacks(execute=True):
        connect_with_key(builder, crm, "builder-key")
    assert ("tools.tasks.sync_tools", (str(crm.pk),)) in sent


def test_several_accounts_on_one_server_get_names_of_their_own(builder, crm):
    names = [connect_with_key(builder, crm, key).name for key in ("builder-key", "service-key")]
    assert names == ["CRM (builder@example.com)", "CRM (builder@example.com) 2"]


def test_reconnecting_keeps_shares_and_a_bad_key_leaves_the_old_one(
    builder, teammate, crm, upstream
):
    connection = make.connection(builder, crm)
    share(builder, connection, teammate, Level.RUN)
    with pytest.raises(Refused):
        reconnect_with_key(builder, connection, "mistyped-key")
    assert credential_of(connection, upstream) == "builder-key"
    assert not connection.needs_reconnect

    reconnect_with_key(builder, connection, "service-key")
    assert credential_of(connection, upstream) == "service-key"
    assert connection.allows(teammate)


def test_testing_marks_a_revoked_key_and_clears_the_mark_once_it_works(
    builder, crm, upstream, monkeypatch
):
    connection = make.connection(builder, crm)
    with monkeypatch.context() as patch:
        patch.delitem(upstream.keys, "builder-key")
        with pytest.raises(Refused):
            check_connection(builder, connection)
    assert Connection.objects.get().needs_reconnect
    assert check_connection(builder, Connection.objects.get()) == len(upstream.tools)
    assert not Connection.objects.get().needs_reconnect


def test_run_on_a_connection_allows_no_change(builder, teammate, crm, signed_in):
    connection = make.connection(builder, crm)
    share(builder, connection, teammate, Level.RUN)
    for action, *rest in [
        (rename_connection, "Mine"),
        (reconnect_with_key, "teammate-key"),
        (delete_connection,),
    ]:
        with pytest.raises(Refused, match="needs Manage"):
            action(teammate, connection, *rest)
    shown = signed_in(teammate).get(reverse("connections:list")).text
    assert "Shared by builder@example.com" in shown
    assert "Rename" not in shown


def test_admin_may_delete_but_not_see_or_test_anothers_connection(builder, admin, crm, signed_in):
    connection = make.connection(builder, crm)
    client = signed_in(admin)
    assert connection.name not in client.get(reverse("connections:list")).text
    assert client.post(reverse("connections:test", args=[connection.slug])).status_code == 404
    delete_connection(admin, connection)
    assert not Connection.objects.exists()


def test_menu_renames_tests_and_deletes_with_audit_rows(builder, crm, signed_in):
    slug = make.connection(builder, crm).slug
    client = signed_in(builder)
    client.post(reverse("connections:rename", args=[slug]), {"name": "<b>West</b>"})
    shown = client.post(reverse("connections:test", args=[slug]), follow=True).text
    assert "CRM answered “&lt;b&gt;West&lt;/b&gt;” and listed 8 tools." in shown
    client.post(reverse("connections:delete", args=[slug]))
    actions = set(AuditEntry.objects.values_list("action", flat=True))
    assert {"connection.renamed", "connection.tested", "connection.deleted"} <= actions


def test_deleting_closes_the_pooled_session(builder, crm, django_capture_on_commit_callbacks):
    connection = connect_with_key(builder, crm, "builder-key")
    key = f"{crm.pk}:{connection.pk}"
    assert key in pool._current
    with django_capture_on_commit_callbacks(execute=True):
        delete_connection(builder, connection)
    wait_until(lambda: key not in pool._current)


def test_organization_account_must_be_shared_with_everyone_and_ends_with_that_share(
    builder, teammate, organization, crm
):
    own, service = make.connection(teammate, crm), make.connection(builder, crm, "service-key")
    with pytest.raises(Refused, match="whole organization first"):
        set_organization_account(builder, crm, service)
    share(builder, service, organization, Level.RUN)
    set_organization_account(builder, crm, service)
    assert resolve(teammate, crm) == Use(service, "organization")

    unshare(builder, service, organization)
    crm.refresh_from_db()
    assert crm.organization_account is None
    assert resolve(teammate, crm) == Use(own, "only")


def test_naming_the_organization_account_needs_a_right_to_both(
    builder, teammate, admin, organization, crm
):
    connection = make.connection(teammate, crm)
    share(teammate, connection, organization, Level.RUN)
    for member in (builder, admin, teammate):
        with pytest.raises(Refused, match="needs Manage"):
            set_organization_account(member, crm, connection)


def test_warning_before_deleting_leaves_the_connection_and_its_session_alone(
    builder, crm, signed_in, django_capture_on_commit_callbacks
):
    connection = make.connection(builder, crm)
    make.agent(builder, crm, pin=connection)
    with django_capture_on_commit_callbacks() as left_for_the_commit:
        warning = signed_in(builder).get(reverse("connections:delete", args=[connection.slug]))
    assert "Sales Assistant" in warning.text
    assert left_for_the_commit == []
    assert Connection.objects.get() == connection
