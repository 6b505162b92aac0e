from tools.models.artifact import Artifact
from tools.models.call import ToolCall
from tools.models.tool import (
    AddressRule,
    Approval,
    EmbeddedToolSetting,
    ServerTool,
    SetBy,
    ToolSetting,
)

__all__ = [
    "AddressRule",
    "Approval",
    "Artifact",
    "EmbeddedToolSetting",
    "ServerTool",
    "SetBy",
    "ToolCall",
    "ToolSetting",
]
