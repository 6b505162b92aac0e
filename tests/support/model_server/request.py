"""A request as tests read it, whichever protocol it came in."""

import base64
import json
import re
from dataclasses import dataclass, field

BYTES_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1_600


@dataclass
class Turn:
    role: str  # user, assistant or tool
    text: str = ""
    calls: list = field(default_factory=list)  # (id, name, arguments as an object or as JSON)
    result_of: str = ""
    images: list = field(default_factory=list)  # (media type, bytes)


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
        size = len(json.dumps(self.body, ensure_ascii=False).encode())
        size -= sum(len(content) * 4 // 3 for _, content in self.images)
        return size // BYTES_PER_TOKEN + len(self.images) * TOKENS_PER_IMAGE

    @property
    def images(self):
        return [image for turn in self.turns for image in turn.images]


def offered(tool, schema):
    return {"name": tool["name"], "description": tool.get("description", ""), "schema": schema}


def text_of(content):
    """Content is a string or a list of text parts."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def images_of(content):
    """The images among the parts of OpenAI's two protocols, or Anthropic's blocks."""
    images = []
    for part in content if isinstance(content, list) else []:
        match part:
            case {"type": "image_url", "image_url": {"url": str(url)}} | {
                "type": "input_image",
                "image_url": str(url),
            }:
                images.append(image(*re.fullmatch(r"data:(.+?);base64,(.+)", url).groups()))
            case {"type": "image", "source": {"type": "base64"} as source}:
                images.append(image(source["media_type"], source["data"]))
    return images


def image(media_type, data):
    return media_type, base64.urlsafe_b64decode(data)  # Google's SDK uses that alphabet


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
