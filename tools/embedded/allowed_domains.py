"""The domains that an organization's agents may fetch any URL from without asking."""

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
from core.errors import Refused
from tools.embedded.models import AllowedDomain

_HOST_NAME = re.compile(r"(?=.{1,253}\Z)([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*")


def is_allowed_host(organization_id: UUID, host: str) -> bool:
    """Whether `host` is listed, or is below a listed domain. A name with no dot has none below."""
    labels = host.lower().removesuffix(".").split(".")
    names = [".".join(labels[start:]) for start in range(max(1, len(labels) - 1))]
    return AllowedDomain.objects.filter(organization=organization_id, name__in=names).exists()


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
