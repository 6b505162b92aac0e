"""The agent card. It says nothing of the agent's instructions, tools or owner."""

from typing import Any

from a2a import types
from a2a.server.request_handlers.response_helpers import agent_card_to_dict

from triggers.a2a.json_rpc import VERSIONS
from triggers.models import Trigger
from workflows.models import Version

MEDIA_TYPES = ["text/plain", "application/json", "*/*"]


def build_card(trigger: Trigger, version: Version) -> dict[str, Any]:
    """The card as JSON that clients of both protocol versions can read."""
    agent, schemes = trigger.target, _schemes(trigger)
    address = trigger.public_url("a2a:rpc")
    description = agent.description or agent.name
    card = types.AgentCard(
        name=agent.name,
        description=description,
        version=str(version.number),
        supported_interfaces=[
            types.AgentInterface(url=address, protocol_binding="JSONRPC", protocol_version=each)
            for each in VERSIONS
        ],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
        security_schemes=schemes,
        security_requirements=[
            types.SecurityRequirement(schemes={name: types.StringList() for name in schemes})
        ],
        default_input_modes=MEDIA_TYPES,
        default_output_modes=MEDIA_TYPES,
        skills=[
            types.AgentSkill(id=agent.slug, name=agent.name, description=description, tags=["chat"])
        ],
    )
    return agent_card_to_dict(card)


def _schemes(trigger: Trigger) -> dict[str, types.SecurityScheme]:
    provider, key = trigger.identity_provider, "The key of this channel."
    if provider is None:
        return {"key": _bearer(key)}
    in_header = types.APIKeySecurityScheme(description=key, location="header", name="X-API-Key")
    token = f"A token from {provider.issuer} for the audience {provider.audience}."
    return {
        "key": types.SecurityScheme(api_key_security_scheme=in_header),
        "identity": _bearer(token, bearer_format="JWT"),
    }


def _bearer(description: str, bearer_format: str = "") -> types.SecurityScheme:
    scheme = types.HTTPAuthSecurityScheme(
        description=description, scheme="bearer", bearer_format=bearer_format
    )
    return types.SecurityScheme(http_auth_security_scheme=scheme)
