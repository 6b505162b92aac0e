import shlex
from functools import cached_property
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from accounts.models import Shareable
from connections.redaction import redact_command
from core.db.fields import ExactJSONField

# A server answers at /<slug> and names its tools <slug>_…, so it may take the name of
# neither a route nor a built-in tool.
ROUTE_NAMES = """
    a2a accounts admin agents api approvals approve artifacts chat connections gateway healthz
    hooks inbound-mail invitations metrics monitor new oauth organizations pinkfish-sidekick
    resources setup share skills slack static teams templates tokens tools triggers workflows ws
"""
TOOL_PREFIXES = """
    agent agent-memory capabilities capability code-execution datastore filestore knowledge-base
    web-search workflow
"""
# Pinkfish took these after servers could have them. It never makes up one for a server, but a
# server that is named so comes before what is built in.
LATER_SLUGS = frozenset({"builder", "data-analysis"})

# A server's `openapi`, if its description is stored and has no URL.
UPLOADED = "uploaded"


def validate_server_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_web = False
    if not is_web or any(character.isspace() for character in url):
        raise ValidationError("Enter an address that starts with https:// or http://.")
    if parts.username or parts.password:
        raise ValidationError("Leave credentials out of the address: they go in a connection.")


def validate_provider_url(url: str) -> None:
    validate_server_url(url)
    parts = urlsplit(url)
    if parts.scheme != "https" and parts.hostname not in ("localhost", "127.0.0.1", "::1"):
        raise ValidationError("OAuth needs an address that starts with https://.")


class Server(Shareable):
    """An MCP server or a REST API. Run on it is the right to use its tools."""

    RESERVED_SLUGS = frozenset((ROUTE_NAMES + TOOL_PREFIXES).split()) | LATER_SLUGS

    class Auth(models.TextChoices):
        NONE = "none", "No sign-in"
        API_KEY = "api_key", "API key"
        OAUTH = "oauth", "OAuth"
        BASIC = "basic", "User name and password"
        CLIENT_CREDENTIALS = "client_credentials", "OAuth client credentials"

    MCP_AUTHS = (Auth.NONE, Auth.API_KEY, Auth.OAUTH)

    class KeyPlace(models.TextChoices):
        HEADER = "header", "A header"
        QUERY = "query", "The query"

    class NewTools(models.TextChoices):
        DESTRUCTIVE = "destructive", "Ask unless the server marks the tool harmless"
        ALWAYS = "always", "Ask for every tool"
        NEVER = "never", "Do not ask"

    description = models.TextField(blank=True, max_length=2000)
    url = models.CharField("URL", max_length=2000, blank=True, validators=[validate_server_url])
    # It runs on the host, so no form or API may set it: only the operator's workspace file.
    command = ExactJSONField(default=list)
    auth = models.CharField("sign-in", max_length=20, choices=Auth, default=Auth.NONE)
    api_key_name = models.CharField(
        "API key header",
        max_length=100,
        blank=True,
        validators=[
            RegexValidator(r"\A[A-Za-z][A-Za-z0-9_-]*\Z", "Use letters, digits, “-” and “_”.")
        ],
        help_text="Leave empty to send the key as a Bearer token.",
    )
    # These are of a REST API, whose `url` is its base address. That stays empty until it is
    # confirmed, and no later description changes it or the sign-in.
    openapi = models.CharField(max_length=2000, blank=True, default="", editable=False)
    api_key_in = models.CharField(
        "the key goes in", max_length=6, choices=KeyPlace, default=KeyPlace.HEADER
    )
    authorization_url = models.CharField(
        "authorization URL",
        max_length=2000,
        blank=True,
        default="",
        validators=[validate_provider_url],
    )
    token_url = models.CharField(
        "token URL", max_length=2000, blank=True, default="", validators=[validate_provider_url]
    )
    scopes = models.CharField(
        max_length=2000,
        blank=True,
        default="",
        validators=[RegexValidator(r"\A[ !#-\[\]-~]*\Z", "Use plain ASCII, without quotes.")],
        help_text="Separated by spaces.",
    )
    organization_account = models.ForeignKey(
        "connections.Connection", models.SET_NULL, null=True, blank=True, related_name="+"
    )
    new_tool_approval = models.CharField(
        "approval of new tools", max_length=12, choices=NewTools, default=NewTools.DESTRUCTIVE
    )
    # An admin's word that outsiders cannot put an address into its results.
    trusted_results = models.BooleanField(default=False, editable=False)
    # Its address is from the workspace file, which then says all about its tools.
    declared = models.BooleanField(default=False, editable=False)
    synced_at = models.DateTimeField(null=True, editable=False)
    sync_error = models.TextField(blank=True, editable=False)
    # Counts the changes of its tools, for what is derived from them.
    tools_revision = models.PositiveIntegerField(default=0, editable=False)

    def clean(self) -> None:
        if self.slug not in LATER_SLUGS:
            super().clean()
        if self.openapi:
            self._clean_api()
        elif self.auth not in self.MCP_AUTHS or self.api_key_in != self.KeyPlace.HEADER:
            raise ValidationError({"auth": "Only a REST API can sign in this way."})
        elif bool(self.url) == bool(self.command):
            raise ValidationError({"url": "A server needs either a URL or a command."})
        if self.command and self.auth == self.Auth.OAUTH:
            raise ValidationError({"auth": "A server that runs by command cannot use OAuth."})

    def _clean_api(self) -> None:
        if self.command:
            raise ValidationError("A server has either a description or a command.")
        if self.openapi != UPLOADED:
            validate_server_url(self.openapi)
        is_in_query = self.auth == self.Auth.API_KEY and self.api_key_in == self.KeyPlace.QUERY
        if is_in_query and not self.api_key_name:
            raise ValidationError({"auth": "A key in the query needs a name."})

    @property
    def provider_urls(self) -> dict[str, str]:
        """By field, the addresses of the OAuth provider that a REST API's sign-in needs."""
        needed: dict[str, list[str]] = {
            self.Auth.OAUTH: ["authorization_url", "token_url"],
            self.Auth.CLIENT_CREDENTIALS: ["token_url"],
        }
        return {name: getattr(self, name) for name in needed.get(self.auth, ()) if self.openapi}

    @property
    def credential_labels(self) -> tuple[str, str]:
        """What a person enters to connect: a name, if the sign-in has one, and a secret."""
        pairs: dict[str, tuple[str, str]] = {
            self.Auth.BASIC: ("User name", "Password"),
            self.Auth.CLIENT_CREDENTIALS: ("Client ID", "Client secret"),
        }
        return pairs.get(self.auth, ("", "API key"))

    @cached_property
    def uploaded_description(self) -> str:
        stored = ApiDescription.objects.filter(server=self.pk)
        return stored.values_list("text", flat=True).first() or ""

    @property
    def address(self) -> str:
        """Where and how credentials are sent. A connection works only while this stays."""
        # Another header may be one that the server logs, echoes or passes on.
        carrier = self.api_key_name if self.auth == self.Auth.API_KEY else ""
        if self.command:
            return f"{self.auth}:{carrier} {shlex.join(self.command)}"
        place = "?" * bool(carrier and self.api_key_in == self.KeyPlace.QUERY)
        urls = " ".join([self.url, *self.provider_urls.values()])
        return f"{self.auth}:{place}{carrier.lower()} {urls}"

    @property
    def shown_url(self) -> str:
        """Without the query, where some servers take a secret."""
        return self.url.partition("?")[0]

    @property
    def shown_command(self) -> list[str]:
        return redact_command(self.command)

    @property
    def needs_connection(self) -> bool:
        return self.auth != self.Auth.NONE


class ApiDescription(models.Model):
    """What is kept of a REST API's description beside its tools. No call reads it."""

    server = models.OneToOneField(Server, models.CASCADE, related_name="+")
    text = models.TextField(blank=True)  # unless it has a URL
    left_out = ExactJSONField(default=list)  # each with its `name` and `cause`
    proposes = ExactJSONField(default=dict)  # a base address and sign-ins, for a person to confirm


class ServerUserGrant(UserObjectPermissionBase):
    content_object = models.ForeignKey(Server, models.CASCADE, related_name="user_grants")


class ServerGroupGrant(GroupObjectPermissionBase):
    content_object = models.ForeignKey(Server, models.CASCADE, related_name="group_grants")
