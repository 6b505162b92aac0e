"""One of everything that the console shows, and the address of each page about it."""

from decimal import Decimal

from django.urls import reverse

from accounts.joining.invitations import invite
from accounts.members import add_member, change_member, set_team_members
from accounts.models import AuditEntry
from accounts.sign_in.domains import claim_domain
from accounts.tokens import issue_token
from agents.costs.budgets import set_budget
from agents.models import LanguageModel
from connections.models import Connection, Server
from connections.models.connection import NarrowShare
from connections.servers import add_server
from core.secrets import seal
from pinkfish.console.base import admin_url, site
from tests.support import make
from tests.support.resources import resource
from tests.support.triggers import trigger
from tests.support.workflows import workflow
from tools.embedded.allowed_domains import allow_domain
from tools.embedded.provider import embedded_tool_settings
from triggers.a2a.outside_callers import get_or_create_identity

SECRET = "planted-secret"


def furnish(admin, word, upstream):
    """Everything is named after `word`. Returns the addresses of the pages about these things."""
    organization = admin.organization
    member = add_member(admin, organization, f"{word}@example.com")
    leaver = add_member(admin, organization, f"{word}-leaver@example.com")
    team = organization.teams.create(name=f"{word} team", slug=word)
    set_team_members(admin, team, [member])
    server = Server(
        organization=organization,
        owner=member,
        name=f"{word} server",
        url=f"{upstream.url}?key={SECRET}",
        auth="api_key",
        sync_error="The server did not answer.",
    )
    add_server(member, server, for_everyone=True)
    connection = Connection.objects.create(
        organization=organization,
        owner=member,
        server=server,
        name=f"{word} account",
        sealed_credentials=seal(SECRET),
    )
    narrow = NarrowShare.objects.create(connection=connection, team=team, until="2099-01-01")
    agent = make.agent(member, server, name=f"{word} agent", pin=connection, instructions=SECRET)
    make.agent(leaver, name=f"{word} orphan")
    change_member(admin, leaver, role="member", is_active=False)
    channel = trigger(member, "a2a", agent, name=f"{word} channel")
    get_or_create_identity(channel, {"iss": "https://id.example", "sub": f"{word} caller"})
    caller = channel.outside_callers.get()
    set_budget(admin, team, Decimal(0))
    things = [
        team.organization.budgets.get(team=team),
        caller,
        member,
        issue_token(member, member, f"{word} token")[0],
        team,
        server,
        connection,
        agent,
        workflow(member, {"id": "step", "code": SECRET}, name=f"{word} workflow"),
        resource(member, "datastore", f"{word} resource"),
        trigger(member, "webhook", agent, name=f"{word} trigger"),
        organization.identity_providers.create(slug=word, name=f"{word} issuer"),
        server.tools.create(name=f"{word}_tool", description="Looks a record up."),
        embedded_tool_settings(organization).first(),
        invite(admin, organization, f"{word}-invited@example.com"),
        claim_domain(admin, organization, f"{word}.example"),
        allow_domain(admin, organization, f"{word}.example"),
        LanguageModel.objects.create(
            organization=organization,
            slug=word,
            name=f"{word} model",
            provider="openai-compatible",
            model="stand-in",
            base_url=upstream.url,
            sealed_api_key=seal(SECRET),
        ),
        AuditEntry.objects.filter(organization=organization).first(),
    ]
    pages = [
        admin_url(leaver, "hand_over"),
        admin_url(member, "deactivate"),
        admin_url(caller, "forget"),
        reverse("admin:revoke_share", args=["agent", agent.pk, organization.pk]),
        reverse("admin:revoke_narrow_share", args=[narrow.pk]),
        *(admin_url(each) for each in things),
        *(admin_url(each, "delete") for each in things if "delete" in admin_of(each).may),
    ]
    return things, pages


def admin_of(thing):
    return site.get_model_admin(type(thing))


def general_pages():
    """The pages that are about no one thing."""
    admins = site._registry.values()
    return [
        *(reverse(f"admin:{name}") for name in site.entries),
        *(each.list_url for each in admins),
        *(reverse(f"admin:{each.url_name('add')}") for each in admins if "add" in each.may),
    ]
