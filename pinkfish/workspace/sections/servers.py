import shlex
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator

from accounts.audit import OPERATOR
from connections.credentials import holds_api_key, store_api_key
from connections.models import Connection, Server
from connections.oauth.provider_exceptions import state_exceptions, stated_exceptions
from connections.redaction import redact_url
from connections.servers import name_organization_account
from core.errors import Refused
from pinkfish.workspace.entries import (
    AnyCase,
    Email,
    Part,
    Scene,
    SharedEntry,
    Shares,
    shared_fields,
)
from pinkfish.workspace.sections.narrow_shares import (
    NarrowSharePart,
    narrow_shares_of,
    set_narrow_shares,
)
from tools.models import ServerTool, SetBy
from tools.servers.address_rules import rebuild_address_rules
from tools.servers.sync import store_tools
from tools.tool_settings import change_tool_setting, initial_setting

Command = Annotated[
    list[str],
    BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value),
]

# Fields that a file and the database name alike.
PLAIN = {"description", "auth", "api_key_name", "new_tool_approval"}


class ExceptionsPart(Part):
    issuer: str = ""
    assume_pkce: bool = False


class ServerEntry(SharedEntry):
    description: str = ""
    url: str = ""
    command: Command = []
    auth: Annotated[Literal["none", "api_key", "oauth"], AnyCase] = "none"
    api_key_name: str = ""
    owner: Email | None = None
    share: Shares = {"organization": "run"}
    organization_account: str | None = None
    new_tool_approval: Annotated[Literal["destructive", "always", "never"], AnyCase] = "destructive"
    approvals: dict[str, Annotated[Literal["none", "required", "public"], AnyCase]] = {}
    # These are left as an admin set them, unless the file has them.
    oauth_exceptions: ExceptionsPart | None = None
    approvers: dict[str, list[Email]] | None = None
    switched_off: list[str] | None = None

    def declare(self, scene: Scene) -> None:
        stored = scene.all(Server).filter(slug=self.slug).first() or Server()
        fields = self.model_dump(include=PLAIN) | {
            "url": scene.unhide([self.url], [stored.url], "url")[0],
            "command": scene.unhide(self.command, stored.command, "command"),
            "declared": True,
        }
        if self.owner:
            fields["owner"] = scene.member(self.owner, "owner")
        server = scene.put(Server, self.slug, name=self.display_name, **fields)
        self.set_shares(scene, server)
        if self.slug in scene.listings:
            store_tools(server, scene.listings[self.slug])
        self._set_tools(scene, server)
        if self.oauth_exceptions:
            with scene.at("oauth_exceptions"):
                state_exceptions(OPERATOR, server, **self.oauth_exceptions.model_dump())

    def _set_tools(self, scene: Scene, server: Server) -> None:
        for section in ("approvals", "approvers", "switched_off"):
            for name in getattr(self, section) or ():
                check_tool_name(scene, server, name, section, name)
                # The setting is there before the tool, if its server could not be asked yet.
                waiting = {"listed": False, **initial_setting(server, {})}
                ServerTool.objects.get_or_create(server=server, name=name, defaults=waiting)
        for tool in server.tools.prefetch_related("approvers"):
            changes: dict[str, Any] = {}
            if tool.name in self.approvals:
                changes["approval"] = self.approvals[tool.name]
            elif tool.listed:
                changes |= initial_setting(server, tool.annotations)
            if self.switched_off is not None:
                changes["enabled"] = tool.name not in self.switched_off
            if self.approvers is not None:
                emails = self.approvers.get(tool.name, [])
                changes["approvers"] = [
                    scene.member(each, "approvers", tool.name) for each in emails
                ]
            change_tool_setting(OPERATOR, tool, **changes)
        rebuild_address_rules(server)

    def link(self, scene: Scene) -> None:
        server, slug = scene.find(Server, self.slug), self.organization_account
        with scene.at("organization_account"):
            account = scene.find(Connection, slug) if slug else None
            if account != server.organization_account:
                name_organization_account(OPERATOR, server, account)

    @classmethod
    def export(cls, scene: Scene) -> Iterator[Self]:
        for server in scene.all(Server).order_by("slug"):
            tools = server.tools.prefetch_related("approvers__user").order_by("name")
            approvers = {t.name: sorted(each.email for each in t.approvers.all()) for t in tools}
            account, stated = server.organization_account, stated_exceptions(server)
            exceptions = None
            if stated:
                exceptions = ExceptionsPart(issuer=stated.issuer, assume_pkce=stated.assume_pkce)
            yield cls(
                **shared_fields(server),
                **{name: getattr(server, name) for name in PLAIN},
                url=redact_url(server.url),
                command=server.shown_command,
                organization_account=account.slug if account else None,
                oauth_exceptions=exceptions,
                approvals={
                    tool.name: tool.approval  # type: ignore[misc]
                    for tool in tools
                    if _is_exception(server, tool)
                },
                approvers={name: emails for name, emails in approvers.items() if emails} or None,
                switched_off=[tool.name for tool in tools if not tool.enabled] or None,
            )


def _is_exception(server: Server, tool: ServerTool) -> bool:
    """Whether a file that left the tool out would give it another setting."""
    set_by = SetBy.DEFAULT if tool.set_by == SetBy.DEFAULT else SetBy.PERSON
    return initial_setting(server, tool.annotations) != {
        "approval": tool.approval,
        "set_by": set_by,
    }


def check_tool_name(scene: Scene, server: Server, name: str, *place: str | int) -> None:
    """A misspelt name must not pass: the tool that was meant would run without its setting."""
    if server.slug in scene.listings and not server.tools.filter(name=name).exists():
        listed = ", ".join(server.tools.filter(listed=True).values_list("name", flat=True)[:30])
        with scene.at(*place):
            raise Refused(f"“{server.slug}” has no tool “{name}”. It has: {listed}.")


class ConnectionEntry(SharedEntry):
    server: str
    owner: Email
    api_key_env: str = ""
    narrow_shares: list[NarrowSharePart] = []

    def declare(self, scene: Scene) -> None:
        server = scene.find(Server, self.server, "server")
        owner = scene.member(self.owner, "owner")
        fields: dict[str, Any] = {"server": server, "owner": owner, "name": self.display_name}
        if (
            scene.all(Connection)
            .filter(slug=self.slug)
            .exclude(server=server, owner=owner)
            .exists()
        ):
            # Stored credentials go neither to another person nor to another server.
            fields["sealed_credentials"] = ""
        connection = scene.put(Connection, self.slug, **fields)
        if self.api_key_env:
            key = scene.secret(self.api_key_env, "api_key_env")
            with scene.at("api_key_env"):
                if server.auth != Server.Auth.API_KEY:
                    raise Refused(f"“{server.slug}” takes no API key. Give it `auth: api_key`.")
                if owner.is_active and not holds_api_key(connection, key):
                    store_api_key(OPERATOR, connection, key)
        self.set_shares(scene, connection)

    def link(self, scene: Scene) -> None:
        set_narrow_shares(scene, scene.find(Connection, self.slug), self.narrow_shares)

    @classmethod
    def export(cls, scene: Scene) -> Iterator[Self]:
        of_members = scene.all(Connection).filter(owner__sponsor=None)
        for connection in of_members.select_related("server").order_by("slug"):
            yield cls(
                **shared_fields(connection),
                server=connection.server.slug,
                narrow_shares=narrow_shares_of(scene, connection),
            )
