"""Nothing that a member held works again when they are activated. A new route is covered too."""

import json

import pytest
from django.apps import apps
from django.core.management import call_command
from django.db import transaction
from django.test import Client
from django.urls import get_resolver

from accounts.audit import OPERATOR
from accounts.deactivation import revoke_after_upgrade
from accounts.hand_over import hand_over
from accounts.joining.invitations import invitation_link, invite
from accounts.members import add_member, change_member, set_team_members
from accounts.models import AuditEntry, Level, Member, Shareable
from accounts.sharing import share
from accounts.tokens import InvalidToken, authenticate, issue_token
from approvals.models import Pause
from approvals.pauses import approve, open_pause
from approvals.public_links import public_link
from connections.actions import reconnect_with_key
from connections.resolver import Use, resolve
from pinkfish.console.base import admin_url
from runs.models import Run
from tests.support import make
from tests.support.calls import call_tool
from tests.support.page_forms import form_of
from tests.support.routes import addresses
from tests.support.triggers import KEY, trigger
from tools.models import ToolCall
from tools.tool_settings import change_tool_setting
from triggers.callers.keys import is_valid_key, rotate_key
from triggers.email.addresses import address_of, find_trigger_by_address
from triggers.lifecycle.actions import switch_on
from triggers.models import Trigger

# Each table that names a member, beside the things that they own. A new one goes in a list.
ENDED_BY_DEACTIVATION = {
    *("ChatAccount", "ChatThread", "Invitation", "Mailbox", "Pause", "Run", "Token", "ToolCall"),
}
LET_NOBODY_IN = {
    # Who wrote or accepted something, their content, and what others gave them.
    *("AcceptedVersion", "AgentTemplate", "AgentVersion", "SkillVersion", "WorkflowVersion"),
    *("Artifact", "Conversation", "Memory", "Post", "Reply", "SlowWrite", "Trace"),
    *("Budget", "Consent", "RecordImport", "RelayedQuestion"),
    *("AddressRule", "EmbeddedToolSetting", "Loan", "NarrowShare", "ServerTool"),
    *("Member", "OAuthAttempt", "OutsideCaller"),  # useless without a session or a channel's key
}


def set_active(member, is_active):
    change_member(OPERATOR, member, role=member.role, is_active=is_active)


def answers(client, headers):
    """The status of each route for a visitor with this session and these headers."""
    cookies, statuses = client.cookies.copy(), {}
    for path in sorted({path for path, _ in addresses(get_resolver().url_patterns)}):
        path = path.replace("/a2a/acme/thing", "/a2a/acme/partners")
        is_page = not path.startswith(("/api/", "/hooks/", "/a2a/"))
        if is_page and headers:
            continue
        for method in ("GET", "POST"):
            with transaction.atomic():
                client.cookies.update(cookies)
                response = client.generic(method, path, "{}", "application/json", headers=headers)
                transaction.set_rollback(True)
            statuses[method, path] = response.status_code, response.get("Location")
    return statuses


def test_no_route_takes_an_old_credential_once_its_member_is_back(scene, builder, signed_in):
    tokens = [issue_token(builder, builder, "Old", each)[1] for each in ("api", "approve")]
    keys = [{"Authorization": f"Bearer {each}"} for each in (*tokens, KEY)]
    browser, wrong = signed_in(builder), {"Authorization": "Bearer wrong"}
    refused = answers(Client(), wrong)
    assert browser.get("/agents/").status_code == 200
    assert all(answers(Client(), each) != refused for each in keys)

    set_active(builder, False)
    set_active(builder, True)
    Trigger.objects.update(state=Trigger.State.ON)
    refused = answers(Client(), wrong)
    assert [answers(Client(), each) for each in keys] == [refused] * len(keys)
    assert answers(browser, {}) == answers(Client(), {})


def test_each_table_that_names_a_member_is_known_to_deactivation():
    naming = {
        model.__name__
        for model in apps.get_models()
        if not issubclass(model, Shareable)
        for field in (*model._meta.fields, *model._meta.many_to_many)
        if field.related_model is Member
    }
    assert naming == ENDED_BY_DEACTIVATION | LET_NOBODY_IN


@pytest.mark.parametrize("way", ["console", "workspace", "user", "upgrade"])
def test_each_way_of_deactivating_revokes_at_once_and_says_so(
    way, admin, builder, crm, signed_in, tmp_path
):
    make.connection(builder, crm)
    hook = trigger(builder, "webhook", make.agent(builder))
    token, browser = issue_token(builder, builder, "Laptop")[0], signed_in(builder)
    context = make.context(builder, surface="gateway")
    assert call_tool(context, "crm_delete_contact", {"id": "7"}).status == "waiting"
    if way == "console":
        signed_in(admin).post(admin_url(builder, "deactivate"))
    elif way == "workspace":
        members = f"members: [{{email: {builder.email}, active: false}}]"
        (tmp_path / "a.yaml").write_text(f"organization: {{slug: acme, name: Acme}}\n{members}")
        call_command("apply", str(tmp_path / "a.yaml"))
    elif way == "user":
        builder.user.is_active = False
        builder.user.save()
    else:
        Member.objects.filter(pk=builder.pk).update(is_active=False)
        revoke_after_upgrade("default", plan=["a migration"])

    hook.refresh_from_db()
    assert (hook.state, is_valid_key(hook, KEY)) == ("stopped", False)
    assert not builder.tokens.live().filter(pk=token.pk).exists()
    assert not browser.session.exists(browser.cookies["sessionid"].value)
    assert (Pause.objects.get().outcome, ToolCall.objects.get().status) == (
        "Cancelled",
        "cancelled",
    )
    logged = set(AuditEntry.objects.values_list("action", flat=True))
    assert logged >= {"member.deactivated", "token.revoked", "trigger.key_revoked"}
    assert logged >= {"trigger.stopped", "approval.rejected"}


def test_a_leavers_waiting_runs_are_cancelled(scene, builder):
    assert Run.objects.unfinished().exists() and Pause.objects.pending().exists()
    set_active(builder, False)
    assert not Run.objects.unfinished().exists() and not Pause.objects.pending().exists()
    assert not Trigger.objects.exclude(sealed_secrets="").exists()


def test_a_session_serves_their_other_organization_but_never_this_one_again(
    builder, outsider, signed_in
):
    add_member(OPERATOR, outsider.organization, builder.email)
    browser = signed_in(builder)
    set_active(builder, False)
    assert browser.get("/agents/").wsgi_request.member.organization == outsider.organization
    set_active(builder, True)
    assert browser.get("/agents/").url.startswith("/accounts/login/")
    assert signed_in(builder).get("/agents/").status_code == 200


def test_links_that_a_leaver_sent_copied_or_got_stay_dead(admin, builder, teammate, client):
    organization = admin.organization
    change_member(OPERATOR, builder, role="admin", is_active=True)
    sent = invite(builder, organization, "sent@example.com")
    copied = invite(admin, organization, "copied@example.com")
    got = invite(OPERATOR, organization, builder.email)
    pause = open_pause(teammate, "approval", "Pay", approvers=[builder], allow_public_access=True)
    links = [invitation_link(*each) for each in ((admin, sent), (builder, copied), (OPERATOR, got))]
    links.append(public_link(pause))
    assert {client.get(each).status_code for each in links} == {200}
    set_active(builder, False)
    set_active(builder, True)
    assert 200 not in {client.get(each).status_code for each in links}
    assert client.get(invitation_link(builder, copied)).status_code == 200


def test_an_address_and_a_colleagues_key_that_a_leaver_knew_are_replaced(builder, teammate):
    agent = make.agent(builder)
    mailbox, hook = trigger(teammate, "email", agent), trigger(builder, "webhook", agent)
    address, key = address_of(mailbox), rotate_key(teammate, hook)
    set_active(teammate, False)
    set_active(teammate, True)
    switch_on(teammate, mailbox)
    hook.refresh_from_db()
    assert (find_trigger_by_address(address), find_trigger_by_address(address_of(mailbox))) == (
        None,
        mailbox,
    )
    assert hook.is_on and not is_valid_key(hook, key) and "Make a new key" in hook.notice


def test_an_admin_lists_and_revokes_anyones_tokens(admin, builder, signed_in):
    (token, jwt), console = issue_token(builder, builder, "Laptop"), signed_in(admin)
    assert "Laptop" in console.get(f"/admin/tokens/?member={builder.pk}").text
    assert "Laptop" not in console.get(f"/admin/tokens/?member={admin.pk}").text
    console.post(admin_url(token, "revoke"))
    with pytest.raises(InvalidToken, match="revoked"):
        authenticate(jwt, ["gateway"])


def test_what_will_stop_has_a_tools_only_approver_and_open_invitations(
    admin, builder, crm, signed_in
):
    change_member(OPERATOR, builder, role="admin", is_active=True)
    invite(builder, builder.organization, "new@example.com")
    for name, approvers in {"delete_contact": [builder], "create_lead": [builder, admin]}.items():
        tool = crm.tools.get(name=name)
        change_tool_setting(admin, tool, approval="required", approvers=approvers)
    console = signed_in(admin)
    page = console.get(admin_url(builder, "deactivate")).text
    assert "crm_delete_contact" in page and "new@example.com" in page
    assert "crm_create_lead" not in page
    demoting = form_of(console.get(admin_url(builder))).send(console, role="member")
    assert "new@example.com" in demoting.text


def test_unticking_someone_from_a_team_first_says_what_will_stop(
    admin, builder, teammate, signed_in
):
    team, console = admin.organization.teams.create(name="Sales", slug="sales"), signed_in(admin)
    set_team_members(admin, team, [teammate])
    share(builder, make.agent(builder, shared=False), team, Level.RUN)
    warning = form_of(console.get(admin_url(team))).send(console, people=[])
    assert "Sales Assistant" in warning.text and team.members().exists()
    form_of(warning).send(console)
    assert not team.members().exists()


def test_the_audit_log_finds_a_leaver_by_address(admin, builder, teammate, signed_in):
    builder.user.name = "The Builder"
    builder.user.save()
    agent = make.agent(builder)
    approve(admin, open_pause(builder, "approval", "Pay"), "Checked by phone")
    set_active(builder, False)
    hand_over(admin, agent, teammate)
    page = signed_in(admin).get("/admin/audit/", {"q": "Builder@example.com"})
    found = {each.action: each.details for each in page.context["cl"].result_list}
    assert found.keys() >= {"member.deactivated", "agent.handed_over"}
    assert found["approval.approved"] == {"requester": builder.email, "reason": "Checked by phone"}
    assert "organization.created" not in found


def test_a_workspace_file_does_not_bring_a_revoked_key_back(builder, tmp_path, monkeypatch):
    agent = make.agent(builder)

    def key_fits_after_applying(key, active):
        monkeypatch.setenv("HOOK_KEY", key)
        hook = {"slug": "hook", "kind": "webhook", "agent": agent.slug, "key_env": "HOOK_KEY"}
        workspace = {
            "organization": {"slug": "acme", "name": "Acme"},
            "members": [{"email": builder.email, "active": active}],
            "triggers": [hook | {"creator": builder.email}],
        }
        (tmp_path / "a.yaml").write_text(json.dumps(workspace))
        call_command("apply", str(tmp_path / "a.yaml"))
        return is_valid_key(Trigger.objects.get(), key)

    steps = [(KEY, True), (KEY, False), (KEY, True), (f"{KEY}-new", True)]
    assert [key_fits_after_applying(*each) for each in steps] == [True, False, False, True]


def test_a_workspace_file_does_not_bring_a_signing_secret_back(builder, tmp_path, monkeypatch):
    agent = make.agent(builder)

    def secrets_after_applying(secret, active):
        monkeypatch.setenv("SIGNING", secret)
        hook = {"slug": "hook", "kind": "github", "signing_secret_env": "SIGNING"}
        workspace = {
            "organization": {"slug": "acme", "name": "Acme"},
            "members": [{"email": builder.email, "active": active}],
            "triggers": [hook | {"agent": agent.slug, "creator": builder.email}],
        }
        (tmp_path / "a.yaml").write_text(json.dumps(workspace))
        call_command("apply", str(tmp_path / "a.yaml"))
        return list(Trigger.objects.get().secrets().values())

    steps = [("old", True), ("old", False), ("old", True), ("new", True)]
    assert [secrets_after_applying(*each) for each in steps] == [["old"], [], [], ["new"]]


@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_leavers_connection_serves_nobody_until_they_reconnect_it(
    builder, teammate, crm, is_pinned
):
    account = make.connection(builder, crm)
    share(builder, account, teammate, Level.RUN)

    def works():
        return isinstance(resolve(teammate, crm, pin=str(account.pk) if is_pinned else None), Use)

    set_active(builder, False)
    account.refresh_from_db()
    assert not works() and not account.sealed_credentials
    set_active(builder, True)
    assert not works() and AuditEntry.objects.filter(action="connection.disconnected").count() == 1
    reconnect_with_key(builder, account, "builder-key")
    assert works()
