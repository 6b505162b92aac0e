from runs.models import Surface
from triggers.kinds import Kind, register


@register
class AgentAPI(Kind):
    name = "agent_api"
    label = "Agent API"
    description = "Your own app chats with the agent, with conversations and streaming."
    surface = Surface.AGENT_API
    icon = "code"
    targets = ("agent",)
    is_channel = True
    has_key = True
    can_verify = True
    panel = "triggers/agent_api/panel.html"
    route = "agent_api:send"
