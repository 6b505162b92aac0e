"""An organization that requires single sign-on lets in only the sessions that began with it."""

from typing import Any

from allauth.account.signals import user_logged_in
from django.conf import settings
from django.contrib.sessions.backends.base import SessionBase
from django.db import transaction
from django.dispatch import receiver

from accounts.audit import Actor, audit
from accounts.members import require_admin
from accounts.models import Member, Organization
from accounts.sign_in.open_pages import sign_in_group
from core.errors import Refused
from core.web.live_updates import notify_pages

SIGNED_ON_KEY = "signed_on"


@receiver(user_logged_in)
def note_how_session_began(request: Any, sociallogin: Any = None, **_: Any) -> None:
    request.session[SIGNED_ON_KEY] = sociallogin is not None


def is_signed_on(session: SessionBase) -> bool:
    return session.get(SIGNED_ON_KEY, False)


def may_enter(member: Member, session: SessionBase) -> bool:
    return is_signed_on(session) or not member.organization.requires_single_sign_on


@transaction.atomic
def require_single_sign_on(actor: Actor, organization: Organization, is_required: bool) -> None:
    require_admin(actor, organization)
    if is_required and not settings.SOCIALACCOUNT_PROVIDERS:
        raise Refused("Nobody could sign in. The operator must first set PINKFISH_OIDC_ISSUER.")
    row = Organization.objects.filter(pk=organization.pk, requires_single_sign_on=not is_required)
    organization.requires_single_sign_on = is_required
    if row.update(requires_single_sign_on=is_required):
        audit(actor, "required_sign_on" if is_required else "allowed_passwords", organization)
        for user_id in organization.members.values_list("user", flat=True):
            notify_pages(sign_in_group(user_id))
