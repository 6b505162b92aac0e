from datetime import timedelta
from uuid import UUID

from allauth.mfa.utils import is_mfa_enabled
from allauth.socialaccount.models import SocialAccount
from django.contrib import messages
from django.core import signing
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_GET, require_POST

from accounts import mail
from accounts.access import MemberRequest
from accounts.forms import NameForm, OrganizationForm
from accounts.joining.first_admin import create_organization_with_admin
from accounts.joining.invitations import MAILS_TO_ONE_ADDRESS
from accounts.middleware import enter_organization
from accounts.sign_in.email_ownership import confirm_address, is_unconfirmed
from core.errors import Refused
from core.web.links import public_url
from core.web.rate_limit import check_rate_limit
from core.web.stale_saves import guard_edit

TIME_TO_CONFIRM = timedelta(days=1)
_SALT = "pinkfish.confirm"


def profile(request: MemberRequest) -> HttpResponse:
    user = request.member.user
    form = NameForm(request.POST or None, initial={"name": user.name})
    guard_edit(form)
    if form.is_valid():
        user.name = form.cleaned_data["name"]
        user.save(update_fields=["name"])
        messages.success(request, "Saved.")
        return redirect("accounts:profile")
    context = {
        "form": form,
        "has_second_factor": is_mfa_enabled(user),
        "has_single_sign_on": SocialAccount.objects.filter(user=user).exists(),
        "is_unconfirmed": is_unconfirmed(user),
        "can_send_mail": mail.can_send_mail(),
    }
    return render(request, "accounts/profile.html", context)


@require_POST
def mail_confirmation(request: MemberRequest) -> HttpResponse:
    email = request.member.email
    if check_rate_limit(f"mail.{email}", MAILS_TO_ONE_ADDRESS):
        raise Refused("Several mails have been sent just now. Try again in an hour.")
    link = public_url("accounts:confirm", signing.dumps(email, salt=_SALT))
    mail.send(email, "Confirm your address on Pinkfish", "accounts/mail/confirm.txt", link=link)
    messages.success(request, f"A link is on its way to {email}.")
    return redirect("accounts:profile")


@require_GET
def confirm(request: MemberRequest, key: str) -> HttpResponse:
    """It needs the sign-in too: the address's owner alone would be vouching for an impostor."""
    try:
        email = signing.loads(key, salt=_SALT, max_age=TIME_TO_CONFIRM)
    except signing.BadSignature:
        email = None
    if email == request.member.email:
        confirm_address(request.member.user)
        messages.success(request, "Your address is confirmed.")
    else:
        messages.error(request, "That link has expired, or is for another address.")
    return redirect("accounts:profile")


@require_POST
def switch_organization(request: MemberRequest, pk: UUID) -> HttpResponse:
    mine = request.member.all_memberships()
    enter_organization(request, get_object_or_404(mine, organization=pk).organization_id)
    return redirect("/")


def new_organization(request: MemberRequest) -> HttpResponse:
    # Its founder can invite anyone, which a plain member could not do before.
    if not request.member.is_admin:
        raise PermissionDenied
    form = OrganizationForm(request.POST or None)
    if form.is_valid():
        founder = create_organization_with_admin(request.member.user, form.cleaned_data["name"])
        enter_organization(request, founder.organization_id)
        messages.success(request, f"You are now in {founder.organization}.")
        return redirect("/")
    return render(request, "accounts/new_organization.html", {"form": form})
