"""The MCP client: pooled sessions to upstream servers. Await these on the outbound loop."""

from connections.client.endpoint import (
    Endpoint,
    InsufficientScope,
    UpstreamError,
    UpstreamUnauthorized,
)
from connections.client.pool import (
    call_tool,
    close_all,
    close_session,
    list_tools,
    on_tools_changed,
)

__all__ = [
    "Endpoint",
    "InsufficientScope",
    "UpstreamError",
    "UpstreamUnauthorized",
    "call_tool",
    "close_all",
    "close_session",
    "list_tools",
    "on_tools_changed",
]
