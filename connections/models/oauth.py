"""What OAuth needs beside the tokens, which are a connection's credentials."""

from django.core.validators import RegexValidator
from django.db import models

from accounts.models import Member
from connections.models.connection import Connection
from connections.models.server import Server
from core.db.fields import Record
from core.secrets import SealedField


class OAuthClient(Record):
    """The app that an admin registered with a provider that has no dynamic registration."""

    server = models.OneToOneField(Server, models.CASCADE, related_name="oauth_client")
    # The secret is for this address and this provider only, whatever the server becomes.
    address = models.TextField(editable=False)
    issuer = models.TextField(editable=False)
    client_id = models.CharField("client ID", max_length=1000)
    sealed_secret = SealedField()
    scopes = models.CharField(max_length=2000, blank=True)


class ProviderExceptions(models.Model):
    """Which of MCP's rules for OAuth a server's provider is allowed to break."""

    server = models.OneToOneField(Server, models.CASCADE, related_name="+")
    # They hold for this address only, whatever the server becomes.
    address = models.TextField(editable=False)
    issuer = models.CharField(
        max_length=200,
        blank=True,
        validators=[RegexValidator(r"\Ahttps?://[!-~]+\Z", "Enter the issuer’s whole address.")],
        help_text="The name that the provider gives itself, if that is not the address at which "
        "the server says it is. No other name is accepted.",
    )
    assume_pkce = models.BooleanField(
        "The provider supports PKCE without saying so",
        default=False,
        help_text="Microsoft Entra ID and Amazon Cognito do. Pinkfish always sends PKCE.",
    )


class OAuthAttempt(Record):
    """A sign-in that a member began and the provider has not answered yet."""

    state_digest = models.CharField(max_length=64, unique=True)
    member = models.ForeignKey(Member, models.CASCADE, related_name="+")
    server = models.ForeignKey(Server, models.CASCADE, related_name="+")
    address = models.TextField()
    # The connection to renew; with none, one called `name` is made.
    connection = models.ForeignKey(Connection, models.CASCADE, null=True, related_name="+")
    name = models.CharField(max_length=100)
    next_url = models.TextField()
    sealed_progress = SealedField()


class MissingScopes(models.Model):
    """Permissions that a server asked of a connection, which its next sign-in requests."""

    connection = models.OneToOneField(Connection, models.CASCADE, related_name="+")
    scopes = models.TextField()
