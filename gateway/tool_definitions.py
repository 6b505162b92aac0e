"""What an outside agent reads about the gateway's own tools."""

from gateway.json_rpc import Json
from tools.discovery.capabilities import PCID

SIDEKICK_INSTRUCTIONS = (
    "Find tools with capabilities_discover, and read their parameters with capability_details. "
    "Call one at /<serverName>, or through gateway_invoke at /gateway."
)
BUILDING_INSTRUCTIONS = (
    "Draft and mend the user's workflows and agents. Start with builder_guide, find tools for the "
    "draft with capabilities_discover and capability_details, save it, mend its faults and test "
    "it. Then give the user its url: only they can publish it."
)
GATEWAY_INSTRUCTIONS = (
    "These few tools lead to all of the user's apps. For any task, find tools with "
    "capabilities_discover, read their parameters with capability_details, and call them with "
    "gateway_invoke. To chain several calls, use code-execution_execute."
)

INVOKE: Json = {
    "name": "gateway_invoke",
    "title": "Call a tool",
    "description": (
        "Call a tool that capabilities_discover found. If the answer is that it is waiting for "
        "approval, tell the user, and make the same call again once it has been approved."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {
            "server": {"type": "string", "description": "The tool's serverName."},
            "tool": {"type": "string", "description": "The tool's name."},
            "arguments": {
                "anyOf": [{"type": "object", "additionalProperties": True}, {"type": "string"}],
                "description": "The tool's arguments, as an object or as a JSON string.",
            },
            "PCID": PCID,
        },
        "required": ["server", "tool"],
        # A tool's argument that strayed up here must not be dropped in silence.
        "additionalProperties": False,
    },
    "annotations": {"readOnlyHint": False, "destructiveHint": True, "openWorldHint": True},
}

LIST_WORKSPACE: Json = {
    "name": "gateway_list_workspace",
    "title": "List workspace",
    "description": "List the user's connections, whose ids are PCIDs, and resources.",
    "inputSchema": {"type": "object", "properties": {}},
    "annotations": {"readOnlyHint": True, "openWorldHint": False},
}
