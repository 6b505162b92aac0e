import shlex
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_serializer, model_validator

from accounts.audit import OPERATOR
from approvals.rules import Rule, check_condition, parse_time_to_decide
from connections.actions import holds_api_key, store_api_key
from connections.models import Connection, Server
from connections.models.server import UPLOADED
from connections.oauth.setup import save_exceptions, saved_exceptions
from connections.redaction import redact_url
from connections.rest.importing import (
    SIGN_IN_SETTINGS,
    Operations,
    proposed_settings,
    set_description,
)
from connections.servers import set_organization_account
from core.errors import Refused
from pinkfish.workspace.entries import (
    AnyCase,
    Email,
    SharedEntry,
    Shares,
    Spec,
    WorkspaceContext,
    export_shared,
)
from pinkfish.workspace.sections.narrow_shares import (
    NarrowShareSpec,
    export_narrow_shares,
    set_narrow_shares,
)
from tools.models import Approval, ServerTool, SetBy
from tools.servers.address_rules import rebuild_address_rules
from tools.servers.sync import store_tools
from tools.tool_settings import (
    change_tool_setting,
    clean_destinations,
    initial_setting,
    require_arguments,
    set_trusted_results,
)

Command = Annotated[
    list[str],
    BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value),
]

SAME_NAMED_FIELDS = {"description", "auth", "api_key_name", "new_tool_approval"}
# A longer one would take the room of the rest of the file.
EXPORTED_DESCRIPTION_CHARACTERS = 200_000


class ExceptionsSpec(Spec):
    issuer: str = ""
    assume_pkce: bool = False


class ApprovalSpec(Spec):
    """A tool's approval: one of the words `none`, `required` and `public`, or a rule."""

    when: str = ""
    public: bool = False
    expires_in: str = ""
    by_others: bool = False
    _asks: bool = True

    @model_validator(mode="wrap")
    @classmethod
    def read_word(cls, written: Any, validate: Callable[[Any], Self]) -> Self:
        if isinstance(written, dict | cls):
            return validate(written)
        if (word := str(written).strip().lower()) not in Approval.values or written is None:
            raise ValueError("Write none, required or public, or a rule such as {by_others: true}")
        spec = validate({"public": word == Approval.PUBLIC})
        spec._asks = word != Approval.NONE
        return spec

    @model_serializer(mode="wrap")
    def write_word(self, serialize: Callable[[Self], Any]) -> Any:
        return serialize(self) if self.when or self.expires_in or self.by_others else self.approval

    @classmethod
    def of(cls, tool: ServerTool) -> Self:
        terms = {name: value for name, value in tool.rule.as_written().items() if value}
        public = {"public": tool.approval == Approval.PUBLIC}
        return cls.model_validate(terms | public if terms else tool.approval)

    @property
    def approval(self) -> str:
        asking = Approval.PUBLIC if self.public else Approval.REQUIRED
        return (asking if self._asks else Approval.NONE).value

    def rule(self, context: WorkspaceContext) -> Rule:
        with context.at("when"):
            if when := self.when.strip():
                check_condition(when)
        with context.at("expires_in"):
            expires_in = parse_time_to_decide(self.expires_in) if self.expires_in else None
        return Rule(when, expires_in, self.by_others)


class ServerEntry(SharedEntry):
    description: str = ""
    url: str = ""
    command: Command = []
    auth: Annotated[Literal["none", "api_key", "oauth", "basic", "client_credentials"], AnyCase] = (
        "none"
    )
    api_key_name: str = ""
    openapi: str = ""
    openapi_text: str = ""
    api_key_in: Annotated[Literal["header", "query"], AnyCase] | None = None
    authorization_url: str = ""
    token_url: str = ""
    scopes: str | None = None
    owner: Email | None = None
    share: Shares = {"organization": "run"}
    organization_account: str | None = None
    new_tool_approval: Annotated[Literal["destructive", "always", "never"], AnyCase] = "destructive"
    approvals: dict[str, ApprovalSpec] = {}
    # These are left as an admin set them, unless the file has them.
    oauth_exceptions: ExceptionsSpec | None = None
    approvers: dict[str, list[Email]] | None = None
    switched_off: list[str] | None = None
    destinations: dict[str, list[str]] | None = None
    trusted_results: bool | None = None

    def declare(self, context: WorkspaceContext) -> None:
        stored = context.stored(Server, self.slug) or Server()
        fields = self.model_dump(include=SAME_NAMED_FIELDS) | {
            "url": context.restore_secrets([self.url], [stored.url], "url")[0],
            "command": context.restore_secrets(self.command, stored.command, "command"),
            "declared": True,
        }
        fields |= self._api_fields(context, stored, str(fields["url"]))
        if self.owner:
            fields["owner"] = context.find_member(self.owner, "owner")
        server = context.upsert(Server, self.slug, name=self.display_name, **fields)
        self.set_shares(context, server)
        if self.openapi_text:
            set_description(OPERATOR, server, "", self.openapi_text)
        if self.slug in context.listings:
            store_tools(server, context.listings[self.slug])
        self._set_tools(context, server)
        if self.trusted_results is not None:
            set_trusted_results(OPERATOR, server, self.trusted_results)
        if self.oauth_exceptions:
            with context.at("oauth_exceptions"):
                save_exceptions(OPERATOR, server, **self.oauth_exceptions.model_dump())

    def _api_fields(self, context: WorkspaceContext, stored: Server, url: str) -> dict[str, Any]:
        """What the file leaves out is taken from the first description, and then stays."""
        if self.openapi_text and self.openapi not in ("", UPLOADED):
            raise context.error("Write either openapi or openapi_text.", "openapi_text")
        openapi = context.restore_secrets([self.openapi], [stored.openapi], "openapi")[0]
        openapi = UPLOADED if self.openapi_text else openapi
        written = self.model_dump(include={*SIGN_IN_SETTINGS}, exclude_defaults=True)
        if self.api_key_in:
            written["api_key_name"] = self.api_key_name
        if not openapi and (keys := sorted(written.keys() - {"api_key_name"})):
            raise context.error("This is for a REST API, which needs openapi.", keys[0])
        fields = {name: getattr(Server(), name) for name in SIGN_IN_SETTINGS}
        listing = context.listings.get(self.slug)
        if isinstance(listing, Operations):
            fields |= proposed_settings(listing.proposes, self.auth, self.api_key_name)
            if listing.left_out:
                named = "; ".join(f"{e['name']}: {e['cause']}" for e in listing.left_out[:10])
                context.warn(f"Operations left out: {len(listing.left_out)}. {named}", "openapi")
        if openapi and stored.openapi == openapi and stored.url:
            fields["url"] = stored.url
            is_same = stored.auth == self.auth and self.api_key_name in ("", stored.api_key_name)
            if is_same and stored.tools.filter(listed=True).exists():
                fields |= {name: getattr(stored, name) for name in SIGN_IN_SETTINGS}
        fields |= written | {"openapi": openapi, "url": url or fields.get("url", "")}
        if isinstance(listing, Operations) and not fields["url"]:
            context.warn("Its description names no base address. Write it as url.", "openapi")
        return fields

    def _set_tools(self, context: WorkspaceContext, server: Server) -> None:
        for section in ("approvals", "approvers", "switched_off", "destinations"):
            for name in getattr(self, section) or ():
                check_tool_name(context, server, name, section, name)
                # The setting is there before the tool, if its server could not be asked yet.
                waiting = {"listed": False, **initial_setting(server, {})}
                ServerTool.objects.get_or_create(server=server, name=name, defaults=waiting)
        for tool in server.tools.prefetch_related("approvers"):
            changes: dict[str, Any] = {}
            if spec := self.approvals.get(tool.name):
                with context.at("approvals", tool.name):
                    changes |= {"approval": spec.approval, "rule": spec.rule(context)}
            elif tool.listed:
                changes |= initial_setting(server, tool.annotations) | {"rule": Rule()}
            if self.switched_off is not None:
                changes["enabled"] = tool.name not in self.switched_off
            if self.approvers is not None:
                emails = self.approvers.get(tool.name, [])
                changes["approvers"] = [
                    context.find_member(each, "approvers", tool.name) for each in emails
                ]
            if self.destinations is not None:
                with context.at("destinations", tool.name):
                    marked = clean_destinations(self.destinations.get(tool.name, ()))
                    require_arguments(set(marked) - set(tool.destinations), tool.input_schema)
                changes["destinations"] = marked
            change_tool_setting(OPERATOR, tool, **changes)
        rebuild_address_rules(server)

    def link(self, context: WorkspaceContext) -> None:
        server, slug = context.find(Server, self.slug), self.organization_account
        with context.at("organization_account"):
            account = context.find(Connection, slug) if slug else None
            if account != server.organization_account:
                set_organization_account(OPERATOR, server, account)

    @classmethod
    def export(cls, context: WorkspaceContext) -> Iterator[Self]:
        for server in context.rows(Server).order_by("slug"):
            tools = server.tools.prefetch_related("approvers__user").order_by("name")
            approvers = {t.name: sorted(each.email for each in t.approvers.all()) for t in tools}
            account, stated = server.organization_account, saved_exceptions(server)
            exceptions = None
            if stated:
                exceptions = ExceptionsSpec(issuer=stated.issuer, assume_pkce=stated.assume_pkce)
            yield cls(
                **export_shared(server),
                **{name: getattr(server, name) for name in SAME_NAMED_FIELDS},
                url=redact_url(server.url),
                command=server.shown_command,
                **_export_api(server),
                organization_account=account.slug if account else None,
                oauth_exceptions=exceptions,
                approvals={
                    tool.name: ApprovalSpec.of(tool)
                    for tool in tools
                    if _differs_from_default(server, tool) or tool.rule != Rule()
                },
                approvers={name: emails for name, emails in approvers.items() if emails} or None,
                switched_off=[tool.name for tool in tools if not tool.enabled] or None,
                destinations={t.name: t.destinations for t in tools if t.destinations} or None,
                trusted_results=server.trusted_results or None,
            )


def _export_api(server: Server) -> dict[str, Any]:
    if not server.openapi:
        return {}
    fields = {"openapi": redact_url(server.openapi), **server.provider_urls}
    if server.provider_urls:
        fields["scopes"] = server.scopes
    if server.auth == Server.Auth.API_KEY:
        fields["api_key_in"] = server.api_key_in
    if len(server.uploaded_description) <= EXPORTED_DESCRIPTION_CHARACTERS:
        fields["openapi_text"] = server.uploaded_description * (server.openapi == UPLOADED)
    return fields


def _differs_from_default(server: Server, tool: ServerTool) -> bool:
    """Whether a file that left the tool out would give it another setting."""
    set_by = SetBy.DEFAULT if tool.set_by == SetBy.DEFAULT else SetBy.PERSON
    return initial_setting(server, tool.annotations) != {
        "approval": tool.approval,
        "set_by": set_by,
    }


def check_tool_name(
    context: WorkspaceContext, server: Server, name: str, *place: str | int
) -> None:
    """Raises `YamlError` for a name that the server did not list, if it could be asked."""
    if server.slug in context.listings and not server.tools.filter(name=name).exists():
        listed = ", ".join(server.tools.filter(listed=True).values_list("name", flat=True)[:30])
        raise context.error(f"“{server.slug}” has no tool “{name}”. It has: {listed}.", *place)


class ConnectionEntry(SharedEntry):
    server: str
    owner: Email
    api_key_env: str = ""
    narrow_shares: list[NarrowShareSpec] = []

    def declare(self, context: WorkspaceContext) -> None:
        server = context.find(Server, self.server, "server")
        owner = context.find_member(self.owner, "owner")
        fields: dict[str, Any] = {"server": server, "owner": owner, "name": self.display_name}
        if (
            context.rows(Connection)
            .filter(slug=self.slug)
            .exclude(server=server, owner=owner)
            .exists()
        ):
            # Stored credentials go neither to another person nor to another server.
            fields["sealed_credentials"] = ""
        connection = context.upsert(Connection, self.slug, **fields)
        if self.api_key_env:
            key = context.read_secret(self.api_key_env, "api_key_env")
            with context.at("api_key_env"):
                if server.auth in (Server.Auth.NONE, Server.Auth.OAUTH):
                    raise Refused(f"“{server.slug}” takes no API key. Give it `auth: api_key`.")
                if owner.is_active and not holds_api_key(connection, key):
                    store_api_key(OPERATOR, connection, key)
        self.set_shares(context, connection)

    def link(self, context: WorkspaceContext) -> None:
        set_narrow_shares(context, context.find(Connection, self.slug), self.narrow_shares)

    @classmethod
    def export(cls, context: WorkspaceContext) -> Iterator[Self]:
        of_members = context.rows(Connection).filter(owner__sponsor=None)
        for connection in of_members.select_related("server").order_by("slug"):
            yield cls(
                **export_shared(connection),
                server=connection.server.slug,
                narrow_shares=export_narrow_shares(context, connection),
            )
