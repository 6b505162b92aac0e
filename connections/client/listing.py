"""Gathers the pages of tools/list, within limits, keeping every tool that can be used."""

import json
from typing import Any

from connections.client.endpoint import Endpoint, Json, UpstreamError

MAX_PAGES = 1000
MAX_TOOLS = 10_000
MAX_LISTING_BYTES = 32 * 1024 * 1024

OPTIONAL_FIELDS = {"title": str, "description": str, "annotations": dict, "outputSchema": dict}


class ToolListing:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._by_name: dict[str, Json] = {}
        self._cursors: set[str] = set()
        self._pages = 0
        self._bytes = 0

    @property
    def tools(self) -> list[Json]:
        return list(self._by_name.values())

    def add_page(self, page: Json) -> Json | None:
        """Returns the parameters that ask for the next page, if there is one."""
        # A partial list would read as tools having been removed, so these are errors.
        if not isinstance(page.get("tools"), list):
            raise UpstreamError(f"{self.endpoint.name} sent no list of tools.", maybe_ran=False)
        known = len(self._by_name)
        for tool in filter(None, map(_clean_tool, page["tools"])):
            self._by_name.setdefault(tool["name"], tool)
        self._pages += 1
        self._bytes += len(json.dumps(page))
        if (
            self._pages > MAX_PAGES
            or len(self._by_name) > MAX_TOOLS
            or self._bytes > MAX_LISTING_BYTES
        ):
            raise UpstreamError(
                f"{self.endpoint.name} lists more than the limit of {MAX_TOOLS:,} tools, "
                f"{MAX_PAGES:,} pages or {MAX_LISTING_BYTES:,} bytes.",
                maybe_ran=False,
            )
        cursor = page.get("nextCursor")
        # A server may name one cursor on every page. Once that brings no new tool, all are here.
        if not cursor or (repr(cursor) in self._cursors and len(self._by_name) == known):
            return None
        self._cursors.add(repr(cursor))
        return {"cursor": cursor}


def _clean_tool(tool: Any) -> Json | None:
    """The tool without its fields of the wrong type, or None if it cannot be called."""
    if not (isinstance(tool, dict) and isinstance(tool.get("name"), str) and tool["name"]):
        return None
    schema = tool.get("inputSchema") or {"type": "object"}
    if not isinstance(schema, dict):
        return None
    kept = {
        key: value
        for key, value in tool.items()
        if isinstance(value, OPTIONAL_FIELDS.get(key, object))
    }
    return kept | {"inputSchema": schema}
