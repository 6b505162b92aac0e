"""Getting an API's description, and keeping what it says."""

import asyncio
from typing import Any

import httpx2
from django.db import transaction

from accounts.audit import Actor, audit
from accounts.models import Member
from accounts.sharing import is_admin_or_manager
from connections.client import UpstreamError
from connections.models import ApiDescription, Server
from connections.models.server import UPLOADED
from connections.rest.description import read_description
from core.db.fields import storable
from core.errors import Refused
from core.event_loop import wait_for
from core.outbound import http_client
from core.processes import ProcessFailed, run_capped

MAX_DESCRIPTION_BYTES = 50_000_000
MAX_SECONDS = 60
MAX_MEMORY_BYTES = 800_000_000

SIGN_IN_SETTINGS = ("api_key_name", "api_key_in", "authorization_url", "token_url", "scopes")


class Operations(list[dict[str, Any]]):
    """A list of tools, with what else their description said."""

    def __init__(self, read: dict[str, Any]) -> None:
        super().__init__(read["tools"])
        self.left_out, self.proposes = read["left_out"], read["proposes"]


def list_operations(server: Server) -> Operations:
    """Read its description, which is fetched with no credentials. Raises `UpstreamError`."""
    try:
        if server.openapi != UPLOADED:
            text, location = wait_for(_fetch(server.openapi))
        elif not (text := server.uploaded_description):
            raise Refused("Upload its description.")
        else:
            location = ""
        read = run_capped(
            read_description,
            *(text, location, server.url, server.api_key_name),
            seconds=MAX_SECONDS,
            memory_bytes=MAX_MEMORY_BYTES,
        )
    except Refused as refusal:
        raise UpstreamError(str(refusal), maybe_ran=False) from None
    except ProcessFailed as failure:
        message = f"The description could not be read. {failure}"
        raise UpstreamError(message, maybe_ran=False) from None
    return Operations(read)


async def _fetch(url: str) -> tuple[str, str]:
    """The text, and the address at which it was found."""
    try:
        async with (
            asyncio.timeout(MAX_SECONDS),
            http_client(max_bytes=MAX_DESCRIPTION_BYTES) as http,
        ):
            response = await http.get(url)
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
        raise Refused(f"The description could not be fetched. {error}".strip()) from None
    if not response.is_success:
        hint = " If it needs a sign-in, upload it." * (response.status_code in (401, 403))
        raise Refused(f"The description’s address answered HTTP {response.status_code}.{hint}")
    return decode_description(response.content), str(response.url)


def decode_description(content: bytes) -> str:
    if len(content) > MAX_DESCRIPTION_BYTES:
        raise Refused(f"A description may have at most {MAX_DESCRIPTION_BYTES // 10**6} MB.")
    try:
        is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
        return storable(content.decode("utf-16" if is_wide else "utf-8-sig"))
    except UnicodeError:
        raise Refused("The description must be JSON or YAML text, in UTF-8.") from None


def proposed_settings(
    proposes: dict[str, Any], auth: str = "", key_name: str = ""
) -> dict[str, str]:
    """The base address, and the first sign-in that is of the kind `auth` and has this key name."""
    fitting = (
        each
        for each in proposes.get("sign_ins", ())
        if auth in ("", each["auth"]) and key_name in ("", each.get("api_key_name", key_name))
    )
    return {"url": proposes.get("url", ""), **next(fitting, {})}


def store_findings(server: Server, operations: Operations) -> None:
    found = {"left_out": operations.left_out, "proposes": operations.proposes}
    if not ApiDescription.objects.filter(server=server).update(**found):
        ApiDescription.objects.create(server=server, **found)
    # A workspace file that names no base address leaves it to the first description that is read.
    if server.declared and not server.url and (url := operations.proposes["url"]):
        Server.objects.filter(pk=server.pk, url="").update(url=url)
        server.refresh_from_db(fields=["url"])


@transaction.atomic
def set_description(actor: Actor, server: Server, openapi: str, text: str = "") -> None:
    """Give it the description at the URL `openapi`, or else `text`. Its base address stays."""
    if not is_admin_or_manager(actor, server):
        raise Refused("Changing a server needs Manage.")
    server.openapi = openapi or UPLOADED
    # The workspace file says nothing of the tools of a member's description.
    server.declared = server.declared and not isinstance(actor, Member)
    server.save(update_fields=["openapi", "declared"])
    if not ApiDescription.objects.filter(server=server, text=text).exists() or openapi:
        ApiDescription.objects.update_or_create(server=server, defaults={"text": text})
        audit(actor, "changed", server, fields=["openapi"])
