"""The domains that an organization's agents may send data to without asking."""

import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from uuid import UUID

import httpx2
from django.db import transaction

from accounts.audit import Actor, audit
from accounts.members import require_admin
from accounts.models import Organization
from accounts.models.invitations import Domain
from core.errors import Refused
from tools.embedded.models import AllowedDomain

_HOST_NAME = re.compile(r"(?=.{1,253}\Z)([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*")


def allowed_hosts(organization_id: UUID, hosts: Iterable[str]) -> set[str]:
    """Those that are at or below a domain which the organization has verified or listed."""
    above = {host: _names_above(host) for host in hosts}
    if not above:
        return set()
    listed = AllowedDomain.objects.filter(organization=organization_id).order_by()
    own = Domain.objects.filter(organization=organization_id).exclude(verified_at=None).order_by()
    names = set(listed.values_list("name", flat=True).union(own.values_list("name", flat=True)))
    return {host for host in above if names.intersection(above[host])}


def _names_above(host: str) -> list[str]:
    """Itself too. A name with no dot has none below it."""
    labels = host.lower().removesuffix(".").split(".")
    return [".".join(labels[start:]) for start in range(max(1, len(labels) - 1))]


def clean_domain(written: str) -> str:
    """A host name in ASCII, or an IP address. Raises `Refused` for anything else."""
    name = written.strip().lower().removeprefix("*.").removesuffix(".")
    with suppress(ValueError):
        return str(ipaddress.ip_address(name))
    with suppress(httpx2.InvalidURL, ValueError):
        name = httpx2.URL(scheme="https", host=name).raw_host.decode()
    if not _HOST_NAME.fullmatch(name):
        raise Refused("Enter a domain such as example.com, with no https://, port or path.")
    return name


@transaction.atomic
def allow_domain(actor: Actor, organization: Organization, name: str) -> AllowedDomain:
    require_admin(actor, organization)
    domain, is_new = AllowedDomain.objects.get_or_create(
        organization=organization, name=clean_domain(name)
    )
    if is_new:
        audit(actor, "added", domain)
    return domain


@transaction.atomic
def remove_allowed_domain(actor: Actor, domain: AllowedDomain) -> None:
    require_admin(actor, domain.organization)
    audit(actor, "removed", domain)
    domain.delete()


@transaction.atomic
def set_allowed_domains(actor: Actor, organization: Organization, names: Iterable[str]) -> None:
    kept = [allow_domain(actor, organization, name).pk for name in names]
    for domain in organization.allowed_domains.exclude(pk__in=kept):
        remove_allowed_domain(actor, domain)
