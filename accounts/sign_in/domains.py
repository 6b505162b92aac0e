"""What admins set for single sign-on: who joins by their address, and which teams they get."""

from collections.abc import Iterable

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from accounts.audit import OPERATOR, Actor, audit
from accounts.members import require_admin
from accounts.models import Organization, Team
from accounts.models.invitations import Domain, TeamClaim
from core.db.fields import storable
from core.errors import Refused


def normalize_domain(name: str) -> str:
    return name.strip().lower().removeprefix("@").removesuffix(".")


@transaction.atomic
def claim_domain(actor: Actor, organization: Organization, name: str) -> Domain:
    """Ask for a domain. That does nothing until the operator verifies it."""
    require_admin(actor, organization)
    domain = Domain(organization=organization, name=normalize_domain(name))
    try:
        domain.clean_fields(exclude=["verified_at"])
    except ValidationError:
        raise Refused("Enter a domain such as example.com.") from None
    if claimed := organization.domains.filter(name=domain.name).first():
        return claimed
    domain.save()
    audit(actor, "claimed", domain)
    return domain


@transaction.atomic
def verify_domain(domain: Domain) -> None:
    """Let the domain's people join. Operator only. Refused if another organization has it."""
    owned = Domain.objects.filter(name=domain.name).exclude(verified_at=None).first()
    if owned is None:
        domain.verified_at = timezone.now()
        domain.save(update_fields=["verified_at"])
        audit(OPERATOR, "verified", domain)
    elif owned != domain:
        raise Refused(f"{domain} belongs to {owned.organization.slug}. Remove it there first.")


@transaction.atomic
def remove_domain(actor: Actor, domain: Domain) -> None:
    require_admin(actor, domain.organization)
    audit(actor, "removed", domain)
    domain.delete()


@transaction.atomic
def set_team_claims(actor: Actor, team: Team, values: Iterable[str]) -> None:
    """Name the identity provider's groups whose people belong in `team`."""
    require_admin(actor, team.organization)
    wanted = {storable(value).strip() for value in values} - {""}
    if any(len(value) > 256 for value in wanted):
        raise Refused("A group's name may have at most 256 characters.")
    if wanted != set(team.claims.values_list("value", flat=True)):
        team.claims.all().delete()
        TeamClaim.objects.bulk_create(TeamClaim(team=team, value=value) for value in wanted)
        audit(actor, "claims_set", team, groups=sorted(wanted))
