from urllib.parse import urlsplit

from django.db import models

from accounts.models.tokens import Token
from core.db.fields import ExactJSONField, Record

MAX_CLIENT_ID_LENGTH = 500


class Client(Record):
    """A program that asks members to sign in. It belongs to no organization and has no access."""

    # The address of its metadata document, or random if it registered itself.
    client_id = models.CharField(max_length=MAX_CLIENT_ID_LENGTH, unique=True)
    name = models.CharField(max_length=60)
    redirect_uris = ExactJSONField()
    secret_digest = models.CharField(max_length=64, blank=True)

    def __str__(self) -> str:
        """Its own name for itself, and what is known of it. It fits a token's name."""
        host = self.verified_host or "unverified"
        # The end of a host says whose it is.
        return f"{self.name} ({host if len(host) <= 37 else '…' + host[-36:]})"

    @property
    def verified_host(self) -> str:
        """The host that served its metadata document, if it has one."""
        return urlsplit(self.client_id).netloc


class Consent(Record):
    """A member's yes to a client. It lasts as long as its token, which carries all the access.

    Its code, refresh tokens and access tokens are signed, and none of them is stored.
    """

    token = models.OneToOneField(Token, models.CASCADE, related_name="consent")
    client = models.ForeignKey(Client, models.PROTECT, related_name="consents")
    # Where its access tokens work, such as /gateway. Empty: at each of the gateway's addresses.
    address = models.CharField(max_length=120, blank=True)
    redirect_uri = models.TextField()
    code_challenge = models.CharField(max_length=43)
    # The code is number 0, and each refresh token has the next number. This is the unused one.
    generation = models.PositiveIntegerField(default=0)
    renewed_at = models.DateTimeField()
    # Until then, the refresh token that was used last may come again.
    repeatable_until = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return str(self.token)
