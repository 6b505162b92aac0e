from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from django.db import connections as databases
from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from accounts.audit import OPERATOR, audit
from accounts.members import create_organization
from accounts.models import AuditEntry, Organization
from accounts.sign_in.required_sign_on import require_single_sign_on
from connections import client
from connections.models import Connection, Server
from core.event_loop import wait_for
from core.yaml_files import YamlError
from pinkfish.workspace.document import OrganizationSpec, Workspace
from pinkfish.workspace.entries import WorkspaceContext
from tools.embedded.allowed_domains import set_allowed_domains
from tools.servers.sync import list_tools, listing_accounts, needed_account_hint

SERVERS_AT_ONCE = 8

Listings = dict[str, list[dict[str, Any]]]
Accounts = list[Connection | None]


@dataclass(frozen=True)
class ApplyReport:
    changes: list[str]
    tool_counts: dict[str, int]
    warnings: list[YamlError]


def apply_workspace(workspace: Workspace, *, dry_run: bool = False) -> ApplyReport:
    """All or nothing. Raises `YamlError`."""
    # No transaction may span a network call, so a first pass that is rolled back
    # tells which servers to ask, and with which connections.
    with transaction.atomic():
        context = _apply_entries(workspace, {})
        servers = [context.find(Server, entry.slug) for entry in workspace.servers]
        targets = [(server, listing_accounts(server)) for server in servers]
        for server in servers:
            _ = server.openapi and server.uploaded_description  # read before it is rolled back
        transaction.set_rollback(True)
    listings, unlisted = _list_tools(targets)

    with transaction.atomic():
        before = AuditEntry.objects.aggregate(last=Max("id"))["last"] or 0
        context = _apply_entries(workspace, listings)
        for section, index, entry in workspace.entries():
            with context.at(section, index):
                entry.check(context)
        listed = context.rows(Server).filter(slug__in=listings)
        listed.exclude(sync_error="", synced_at__isnull=False).update(
            sync_error="", synced_at=timezone.now()
        )
        context.store_budgets()
        entries = context.rows(AuditEntry).filter(id__gt=before, actor=OPERATOR).order_by("id")
        changes = [f"{entry.action}: {entry.target}" for entry in entries]
        transaction.set_rollback(dry_run)
    counts = {slug: len(tools) for slug, tools in listings.items()}
    return ApplyReport(list(dict.fromkeys(changes)), counts, unlisted + context.warnings)


def _apply_entries(workspace: Workspace, listings: Listings) -> WorkspaceContext:
    context = WorkspaceContext(Organization(), listings)
    with context.at("organization"):
        context.organization = _upsert_organization(workspace.organization)
        if (domains := workspace.organization.allowed_domains) is not None:
            with context.at("allowed_domains"):
                set_allowed_domains(OPERATOR, context.organization, domains)
        if (is_required := workspace.organization.require_single_sign_on) is not None:
            with context.at("require_single_sign_on"):
                require_single_sign_on(OPERATOR, context.organization, is_required)
    for section, index, entry in workspace.entries():
        with context.at(section, index):
            entry.declare(context)
    for section, index, entry in workspace.entries():
        with context.at(section, index):
            entry.link(context)
    if coworker := workspace.organization.coworker:
        with context.at("organization", "coworker"):
            coworker.apply(context)
    return context


def _upsert_organization(written: OrganizationSpec) -> Organization:
    name = written.name or written.slug
    Organization(slug=written.slug, name=name).clean_fields(exclude=["group"])
    locked = Organization.objects.select_for_update(no_key=True)
    organization = locked.filter(slug=written.slug).first()
    if organization is None:
        return create_organization(OPERATOR, written.slug, name)
    if organization.name != name:
        organization.name = name
        organization.save()
        audit(OPERATOR, "renamed", organization)
    return organization


def _list_tools(targets: list[tuple[Server, Accounts]]) -> tuple[Listings, list[YamlError]]:
    """A server that does not answer is a warning: its tools are listed once it does."""

    def ask(server: Server, accounts: Accounts) -> list[dict[str, Any]]:
        try:
            return list_tools(server, accounts)
        finally:
            databases.close_all()

    listings, warnings = {}, []
    with ThreadPoolExecutor(SERVERS_AT_ONCE) as threads:
        answers = [threads.submit(ask, *target) for target in targets]
    for index, ((server, accounts), answer) in enumerate(zip(targets, answers, strict=True)):
        try:
            listings[server.slug] = answer.result()
        except client.UpstreamError as error:
            reason = str(error)
            if isinstance(error, client.UpstreamUnauthorized) and not any(accounts):
                reason = f"It needs a connection.{needed_account_hint(server)}"
            warnings.append(YamlError(f"Its tools are not listed yet. {reason}", "servers", index))
    wait_for(client.close_all())
    return listings, warnings
