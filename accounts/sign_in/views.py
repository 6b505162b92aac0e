import logging

from allauth.account import views as allauth
from allauth.socialaccount.providers.openid_connect import views as openid_connect
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from accounts.joining.first_admin import needs_setup
from accounts.mail import can_send_mail

logger = logging.getLogger(__name__)


@login_not_required
def sign_in(request: HttpRequest) -> HttpResponse:
    return allauth.LoginView.as_view(extra_context={"needs_setup": needs_setup})(request)


@login_not_required
def reset_password(request: HttpRequest) -> HttpResponse:
    if not can_send_mail():
        return render(request, "accounts/no_mail.html")
    return allauth.password_reset(request)


@login_not_required
def start_single_sign_on(request: HttpRequest) -> HttpResponse:
    try:
        return openid_connect.login(request, "sso")
    except OSError as error:
        logger.error("The identity provider's configuration could not be read: %r", error)
        explanation = "Pinkfish could not reach the identity provider. Try again in a moment."
        return closed_page(request, 502, "Single sign-on is not answering", explanation)


def no_address_change(request: HttpRequest) -> HttpResponse:
    """Shares follow an address, so changing yours would be a way to take someone else's."""
    return redirect("accounts:profile")


def closed_page(request: HttpRequest, status: int, heading: str, explanation: str) -> HttpResponse:
    context = {"heading": heading, "explanation": explanation}
    return render(request, "accounts/closed.html", context, status=status)
