"""A request as tests read it, whichever protocol it came in."""

import json
from dataclasses import dataclass, field

BYTES_PER_TOKEN = 4


@dataclass
class Turn:
    role: str  # user, assistant or tool
    text: str = ""
    calls: list = field(default_factory=list)  # (id, name, arguments as an object or as JSON)
    result_of: str = ""


@dataclass
class ModelRequest:
    protocol: str
    headers: dict
    body: dict
    instructions: str
    tools: list  # each a dict of name, description and schema
    turns: list[Turn]
    path: str = ""

    @property
    def tool_names(self):
        return [tool["name"] for tool in self.tools]

    @property
    def tool_schemas(self):
        return {tool["name"]: tool["schema"] for tool in self.tools}

    @property
    def tool_results(self):
        """The text of every result in the conversation, oldest first."""
        return [turn.text for turn in self.turns if turn.role == "tool"]

    @property
    def user_messages(self):
        return [turn.text for turn in self.turns if turn.role == "user"]

    @property
    def calls(self):
        return [call for turn in self.turns for call in turn.calls]

    @property
    def tokens(self):
        return len(json.dumps(self.body, ensure_ascii=False).encode()) // BYTES_PER_TOKEN


def offered(tool, schema):
    return {"name": tool["name"], "description": tool.get("description", ""), "schema": schema}


def text_of(content):
    """Content is a string or a list of text parts."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def result_text(content):
    """OpenAI's protocols have no error flag, so a failed call arrives as {"error": text}."""
    text = text_of(content)
    try:
        match json.loads(text):
            case {"error": str(error), **others} if not others:
                return error
    except ValueError:
        pass
    return text
