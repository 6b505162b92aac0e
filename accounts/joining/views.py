"""The pages that a link opens for someone who is not a member yet."""

from allauth.account.utils import perform_login
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters

from accounts.forms import NewPasswordForm, SetupForm
from accounts.joining import first_admin, invitations
from accounts.mail import can_send_mail
from accounts.middleware import enter_organization
from accounts.models import Member, User
from accounts.sign_in.views import closed_page

DEAD_LINK = "This link no longer works"


@login_not_required
@never_cache
@sensitive_post_parameters()
def setup(request: HttpRequest, key: str) -> HttpResponse:
    if not first_admin.is_valid_setup_key(key):
        explanation = (
            "The set-up link works once, within a day. While nobody can sign in, "
            "Pinkfish prints a new one each time it starts."
        )
        return closed_page(request, 404, DEAD_LINK, explanation)
    form = SetupForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        return _sign_in(request, first_admin.set_up_first_admin(**form.cleaned_data))
    return render(request, "accounts/setup.html", {"form": form})


@login_not_required
@never_cache
@sensitive_post_parameters()
def invitation(request: HttpRequest, key: str) -> HttpResponse:
    link = invitations.read_link(key)
    if link is None:
        explanation = f"{invitations.NO_LONGER_OPEN} Ask an admin for a new one."
        return closed_page(request, 404, DEAD_LINK, explanation)
    is_post = request.method == "POST"
    form = NewPasswordForm(request.POST if is_post else None, email=link.invitation.email)
    if isinstance(request.user, User):
        if is_post:
            member = invitations.accept_signed_in(link, request.user)
            enter_organization(request, member.organization_id)
            messages.success(request, f"Welcome to {member.organization}.")
            return redirect("/")
    elif "mail" in request.POST:
        invitations.mail_invitation("the link's holder", link.invitation)
        messages.success(request, f"A link is on its way to {link.invitation.email}.")
        return redirect(request.path)
    elif form.is_valid():
        return _sign_in(request, invitations.accept_with_password(link, **form.cleaned_data))
    context = {"link": link, "form": form, "can_send_mail": can_send_mail()}
    return render(request, "accounts/invitation.html", context)


def _sign_in(request: HttpRequest, member: Member) -> HttpResponse:
    enter_organization(request, member.organization_id)
    # Through allauth, so that a second factor is still asked for.
    return perform_login(request, User.objects.get(pk=member.user_id), redirect_url="/")
