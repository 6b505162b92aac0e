import logging
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.models import Authenticator
from django.db import transaction
from django.http import HttpRequest
from django.urls import reverse

from core.secrets import seal, unseal
from core.web.links import public_url

logger = logging.getLogger(__name__)


class AccountAdapter(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def get_reset_password_from_key_url(self, key: str) -> str:
        """From PINKFISH_URL, since the request's Host header is the sender's to choose."""
        return public_url("account_reset_password_from_key", *key.split("-", 1))

    def get_password_change_redirect_url(self, request: HttpRequest) -> str:
        return reverse("accounts:profile")

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        try:
            super().send_mail(template_prefix, email, context)
        except OSError as error:
            # An error page would tell a stranger that the address has an account.
            logger.error("Mail could not be sent: %r", error)

    def add_message(
        self, request: HttpRequest, level: int, message_template: Any = None, *args: Any, **kw: Any
    ) -> None:
        if message_template != "account/messages/logged_in.txt":
            super().add_message(request, level, message_template, *args, **kw)


class SecondFactorAdapter(DefaultMFAAdapter):
    encrypt = staticmethod(seal)
    decrypt = staticmethod(unseal)


def reseal_second_factors() -> int:
    """For key rotation: allauth keeps these secrets inside JSON rather than in a SealedField."""
    count = 0
    for pk in list(Authenticator.objects.values_list("pk", flat=True)):
        # Locked, or a recovery code that is used meanwhile would count as unused again.
        with transaction.atomic():
            for authenticator in Authenticator.objects.select_for_update().filter(pk=pk):
                for name in authenticator.data.keys() & {"secret", "seed"}:
                    authenticator.data[name] = seal(unseal(authenticator.data[name]))
                    count += 1
                authenticator.save(update_fields=["data"])
    return count
