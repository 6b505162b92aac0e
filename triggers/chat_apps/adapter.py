"""What a chat app must do, and what passes to and from it. `register_app` registers one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from django import forms

from core.errors import Refused
from triggers.kinds import Secret, SettingsForm

# JSON that only the adapter reads: where to post, or which posted message is meant.
Address = dict[str, Any]
# An app is given `models.Bot`, which in turn finds its app here.
Bot = TypeVar("Bot")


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


class ChatAppError(Refused):
    """A call to the app did not work. The message is for the bot's set-up page."""


class ChatAppUnavailable(ChatAppError):
    """It may work later: after `seconds`, if the app said when.

    `maybe_done` is false if the app certainly did not do what was asked.
    """

    def __init__(
        self, message: str, seconds: float | None = None, *, maybe_done: bool = True
    ) -> None:
        super().__init__(message)
        self.seconds, self.maybe_done = seconds, maybe_done and seconds is None


class ChatAppRefused(ChatAppError):
    """Trying again will not help."""


class BotSettings(SettingsForm):
    """Becomes `bot.settings`. A shared bot has no trigger."""

    def __init__(self, *args: Any, trigger: Any = None, **options: Any) -> None:
        super().__init__(*args, trigger=trigger, **options)
        if trigger is None:
            self.fields["others_unasked"] = forms.BooleanField(
                label="Answer others in a thread without asking the person who started it",
                required=False,
                help_text="Any colleague in the channel can then use that person’s accounts.",
            )

    initiator_only = forms.BooleanField(
        label="Only the person who starts a thread may continue it",
        required=False,
        initial=False,
        help_text="Otherwise others can reply there too.",
    )


class ChatApp(Generic[Bot]):
    """Methods that call the app block and raise `ChatAppError`. Never call one in a transaction."""

    name: str  # also its trigger kind, and the surface of its runs
    label: str
    form: type[BotSettings] = BotSettings
    secrets: Mapping[str, Secret]
    # The set-up steps and the manifest. It gets `bot`, and `setup_context`.
    setup_template: str
    # Whether `confirm` reads a message back from the app.
    confirms_messages = False
    # Whether it has `upload`.
    takes_files = False
    # Finds a channel's id, as its first group, in that id or in the link to the channel.
    channel_pattern: str

    def setup_context(self, bot: Bot) -> dict[str, Any]:
        """A shared bot that is not installed yet is not saved yet."""
        return {}

    def check(self, bot: Bot) -> None:
        """Raise `Refused` if its settings and secrets cannot work together. No network."""

    def parts(self, markdown: str) -> list[str]:
        """As messages in the app's own markup, that fit and ping nobody. No network."""
        raise NotImplementedError

    def fits(self, card: Card) -> bool:
        """If not, a link to Pinkfish is sent in its place. No network."""
        return True

    def verifies_clicks(self, bot: Bot) -> bool:
        """Whether its clicks come in a way that no holder of its secrets can forge. No network."""
        return False

    def identify(self, bot: Bot) -> Workspace:
        """Where its secrets belong. Events from anywhere else are dropped."""
        raise NotImplementedError

    def test(self, bot: Bot) -> None:
        """What the connection test tries after `identify`."""

    def confirm(self, bot: Bot, message: Message) -> Message | None:
        """A shared bot's message as the app itself has it, if an admin could have forged it."""
        return message

    def person(self, bot: Bot, thread: Address, person_id: str) -> Person:
        raise NotImplementedError

    def find_person(self, bot: Bot, thread: Address, email: str) -> Person | None:
        raise NotImplementedError

    def has_left(self, bot: Bot, thread: Address, person_id: str) -> bool:
        raise NotImplementedError

    def direct_address(self, bot: Bot, thread: Address, person_id: str) -> Address:
        """Where only this person reads."""
        raise NotImplementedError

    def recipient_address(self, bot: Bot, recipient: str) -> Address:
        """Where to post for a channel's id or a person's email address, outside any thread."""
        raise NotImplementedError

    def upload(self, bot: Bot, to: Address, name: str, content: bytes) -> None:
        raise NotImplementedError

    def describe_file(self, bot: Bot, file: dict[str, Any]) -> dict[str, Any]:
        """One of a message's `files`, with whatever the event left out."""
        return file

    def download(self, bot: Bot, file: dict[str, Any], max_bytes: int) -> bytes | None:
        """One of a message's `files`. None if it is too large, or is not the app's to give."""
        return None

    def acknowledge(self, bot: Bot, message: Message) -> None:
        """Show that a reply is on its way."""

    def send(self, bot: Bot, to: Address, content: str | Card, post_id: str) -> Address:
        """Post one of `parts`, or a card whose clicks carry `post_id`. Returns its address."""
        raise NotImplementedError

    def find_sent(self, bot: Bot, to: Address, post_id: str, since: datetime) -> Address | None:
        """What an earlier `send`, whose outcome was lost, did post. With None it is sent again."""
        return None

    def update(self, bot: Bot, sent: Address, card: Card, post_id: str) -> None:
        raise NotImplementedError

    def whisper(self, bot: Bot, sent: Address, person_id: str, text: str) -> None:
        """Tell only the person who clicked the card at `sent` why nothing happened. Plain text."""
        raise NotImplementedError


APPS: dict[str, ChatApp[Any]] = {}
