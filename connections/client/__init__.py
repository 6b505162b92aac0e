"""The MCP client: pooled sessions to upstream servers. Await these on the outbound loop."""

from connections.client.endpoint import (  # noqa: F401
    Endpoint,
    InsufficientScope,
    UpstreamError,
    UpstreamUnauthorized,
)
from connections.client.pool import (  # noqa: F401
    call_tool,
    capabilities,
    close_all,
    close_session,
    list_tools,
    on_tools_changed,
    request,
)
