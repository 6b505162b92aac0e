"""An organization's first admin. The set-up link works only while nobody can sign in."""

import secrets
from datetime import timedelta

from django.core import signing
from django.db import transaction
from django.db.models import QuerySet

from accounts.audit import audit
from accounts.members import create_organization, get_or_create_user
from accounts.models import Member, Organization, User
from accounts.sign_in.email_ownership import ensure_member, reclaim_address, users_with_sign_in
from core.errors import Refused
from core.slugs import unique_slug
from core.web.links import public_url

LIFETIME = timedelta(days=1)
_SALT = "pinkfish.setup"


def needs_setup() -> bool:
    return not users_with_sign_in().exists()


def setup_link() -> str | None:
    if not needs_setup():
        return None
    key = signing.TimestampSigner(salt=_SALT, sep=".").sign(secrets.token_hex(4))
    return public_url("accounts:setup", key)


def is_valid_setup_key(key: str) -> bool:
    try:
        signing.TimestampSigner(salt=_SALT, sep=".").unsign(key, max_age=LIFETIME)
    except signing.BadSignature:
        return False
    return needs_setup()


def declared_admins() -> QuerySet[Member]:
    """The admins that a workspace file has made. The link then signs one of them in."""
    return Member.objects.admins().select_related("user", "organization").order_by("created_at")


@transaction.atomic
def set_up_first_admin(email: str, name: str, password: str, organization: str = "") -> Member:
    if not needs_setup():
        raise Refused("Pinkfish has been set up already.")
    user = get_or_create_user(email)
    user.name = name or user.name
    reclaim_address(user, password)
    if organization:
        return create_organization_with_admin(user, organization)
    admin = declared_admins().filter(user=user).first()
    if admin is None:
        raise Refused(f"{user.email} is not an admin of any organization.")
    audit(admin, "set_up", admin)
    return admin


@transaction.atomic
def create_organization_with_admin(founder: User, name: str) -> Member:
    slug = unique_slug(name, Organization.objects.all(), frozenset({"new"}))
    return ensure_member(founder, create_organization(founder.email, slug, name), Member.Role.ADMIN)
