"""OpenID Connect: who may come in, where they belong, and which teams they get."""

from typing import Any

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialAccount, SocialLogin
from django.conf import settings
from django.db import transaction
from django.http import HttpRequest
from django.urls import reverse

from accounts.audit import audit
from accounts.joining.invitations import MAILED, InvitationLink
from accounts.members import get_or_create_user
from accounts.models import Member, Team, User
from accounts.models.invitations import Domain, Invitation
from accounts.sign_in.email_ownership import confirm_address, ensure_member, reclaim_address
from accounts.sign_in.views import closed_page
from core.db.fields import storable
from core.errors import Refused

ACTOR = "single sign-on"


class SingleSignOnAdapter(DefaultSocialAccountAdapter):
    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        email = _verified_email(sociallogin)
        try:
            if sociallogin.state.get("process") != "connect":
                _sign_on(request, sociallogin, email)
            elif isinstance(request.user, User):
                _check_link(request.user, email)
        except Refused as refusal:
            page = closed_page(request, 403, "You cannot sign in yet", str(refusal))
            raise ImmediateHttpResponse(page) from None

    def get_connect_redirect_url(self, request: HttpRequest, socialaccount: Any) -> str:
        return reverse("accounts:profile")


def _check_link(user: User, email: str | None) -> None:
    if user.email == email:
        confirm_address(user)
    elif user.memberships.filter(organization__requires_single_sign_on=True).exists():
        # Or a password, and any account at the provider, would be a way in.
        raise Refused(f"Link the account whose verified address is {user.email}.")


@transaction.atomic
def _sign_on(request: HttpRequest, login: SocialLogin, email: str | None) -> None:
    data = login.account.extra_data
    claims = data.get("id_token", {}) | data.get("userinfo", {})
    if not login.is_existing:
        login.connect(request, _user_to_link(email, claims))
    user = login.user
    if not user.is_active:
        raise Refused("Your account has been deactivated.")
    if user.email == email:
        if domain := _domain_of(user.email):
            ensure_member(user, domain.organization, Member.Role.MEMBER)
        invitation = Invitation.objects.open().filter(email=email).first()
        if invitation and not user.memberships.exists():
            # The provider has shown whose address it is, just as the mail would.
            login.state["next"] = InvitationLink(invitation, MAILED).url
    sync_teams(user, claims.get(settings.PINKFISH_OIDC_GROUPS_CLAIM))


def _user_to_link(email: str | None, claims: dict[str, Any]) -> User:
    if email is None:
        raise Refused(
            "Your identity provider has not verified your email address. If you have a password, "
            "sign in with it and link single sign-on on your profile."
        )
    is_expected = (
        Member.objects.filter(user__email=email).exists()
        or Invitation.objects.open().filter(email=email).exists()
        or _domain_of(email)
    )
    if not is_expected:
        raise Refused(f"{email} has not been invited. Ask an admin of your organization.")
    user = get_or_create_user(email)
    user.name = user.name or storable(str(claims.get("name") or ""))[:100]
    reclaim_address(user)
    # An address can pass to someone new, who must not inherit the leaver's connections.
    if SocialAccount.objects.filter(user=user).exists():
        raise Refused(f"{email} is linked to another account at your identity provider.")
    return user


def sync_teams(user: User, claim: Any) -> None:
    """Change only the teams that name a group. A missing claim counts as no groups."""
    groups = {str(each) for each in (claim if isinstance(claim, list) else [claim]) if each}
    teams = Team.objects.filter(organization__members__user=user, claims__isnull=False).distinct()
    current = set(user.groups.values_list("pk", flat=True))
    for team in teams.prefetch_related("claims"):
        belongs = any(each.value in groups for each in team.claims.all())
        if belongs != (team.group_id in current):
            (user.groups.add if belongs else user.groups.remove)(team.group_id)
            audit(ACTOR, "joined" if belongs else "left", team, member=user.email)


def _verified_email(login: SocialLogin) -> str | None:
    verified = (each.email for each in login.email_addresses if each.verified)
    # Lower-casing maps some other letters onto ASCII, and so onto someone else's address.
    return next((User.objects.normalize_email(each) for each in verified if each.isascii()), None)


def _domain_of(email: str) -> Domain | None:
    return Domain.objects.exclude(verified_at=None).filter(name=email.rpartition("@")[2]).first()
