from uuid import UUID

from django.db import transaction

from accounts.members import create_organization
from accounts.middleware import ORGANIZATION_FIELD
from accounts.models import Member, Organization, User
from accounts.sign_in.email_ownership import ensure_member
from core.slugs import unique_slug
from core.web.links import public_url


@transaction.atomic
def create_organization_with_admin(founder: User, name: str) -> Member:
    slug = unique_slug(name, Organization.objects.all(), frozenset({"new"}))
    return ensure_member(founder, create_organization(founder.email, slug, name), Member.Role.ADMIN)


def shareable_page_url(organization_id: UUID, view_name: str, slug: str) -> str:
    """A link to pass on. It names the organization if any member has a second one."""
    users = Member.objects.filter(organization=organization_id).values("user")
    elsewhere = Member.objects.filter(user__in=users).exclude(organization=organization_id)
    query = f"?{ORGANIZATION_FIELD}={organization_id}" if elsewhere.exists() else ""
    return public_url(view_name, slug) + query
