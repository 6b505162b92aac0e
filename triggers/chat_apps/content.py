"""What passes between Pinkfish and a chat app, in no one app's format."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

# JSON that only the adapter reads: where to post, or which posted message is meant.
Address = dict[str, Any]


@dataclass(frozen=True)
class Message:
    """A person's new message. The adapter has left out bots and edits."""

    id: str  # the same however often, and as whichever event, it is delivered
    workspace: str
    sender: str
    text: str  # without the mention of the bot
    thread: str  # names what an identity is bound to
    address: Address
    is_direct: bool
    is_addressed: bool  # direct, or it mentions the bot
    # Each has a "name", and whatever else the adapter needs to download it.
    files: Sequence[dict[str, Any]] = ()


@dataclass(frozen=True)
class Click:
    id: str
    workspace: str
    sender: str
    post: str  # the id that the card was sent with
    action: str
    # By field name. An option is its position as text, "choices" is a list of those,
    # and a "switch" is "on" or missing.
    values: dict[str, str | list[str]] = field(default_factory=dict)
    is_verified: bool = False  # see `ChatApp.verifies_clicks`


@dataclass(frozen=True)
class Person:
    id: str
    name: str = ""
    email: str = ""
    # The bot's own workspace vouches for the email, which then matches a member.
    is_confirmed: bool = False
    # The profile is that workspace's own, so a member with its email may link it by signing in.
    is_linkable: bool = False
    # In the bot's own workspace, and not as a guest.
    is_colleague: bool = False
    is_bot: bool = False


@dataclass(frozen=True)
class Workspace:
    id: str
    name: str
    bot_user: str


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    kind: Literal["line", "text", "choice", "choices", "switch"]
    required: bool = True
    hint: str = ""
    options: Sequence[str] = ()
    initial: str | list[str] = ""  # as in `Click.values`


@dataclass(frozen=True)
class Button:
    label: str
    action: str = ""
    url: str = ""  # instead of an action
    style: Literal["", "primary", "danger"] = ""


@dataclass(frozen=True)
class Card:
    """Shown in this order. All of it is plain text, which must not be read as markup."""

    title: str
    text: str = ""
    facts: Sequence[tuple[str, str]] = ()
    code: str = ""
    fields: Sequence[Field] = ()
    buttons: Sequence[Button] = ()
    footer: str = ""
