"""The base class and registry of the kinds of trigger. Each folder's `kind.py` registers one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from django import forms

from accounts.models import Member
from connections.resolver import Resolution
from tools.catalog import Tool
from triggers.models import Trigger

Claims = dict[str, Any]


@dataclass(frozen=True)
class Secret:
    """Stored sealed and never shown. A workspace file names its variable as `<name>_env`."""

    label: str
    help: str = ""
    required: bool = True  # to switch the trigger on


class SettingsForm(forms.Form):
    """A kind's settings. Its `cleaned_data`, which must be JSON, becomes `trigger.settings`.

    Its field names are also the kind's keys in a workspace file, where a key that is left out
    gets the field's `initial`. The trigger has its owner and target, but may not be saved yet.
    """

    def __init__(self, *args: Any, trigger: Trigger, **options: Any) -> None:
        super().__init__(*args, **options)
        self.trigger = trigger


class Kind:
    name: str  # as `kind:` in a workspace file
    label: str
    description: str  # one sentence, for choosing among kinds
    surface: str  # of its runs
    icon = "bolt"
    targets: Collection[str] = ("agent", "workflow")
    # A channel runs as the agent's owner, and only they can open one.
    is_channel = False
    # Whether someone is there to answer a question or to connect an account.
    attended = False
    # Whether callers present a key (`key_env` in a workspace file).
    has_key = False
    # Whether its creator can require callers to be verified by an identity provider.
    can_verify = False
    form: type[SettingsForm] = SettingsForm
    secrets: Mapping[str, Secret] = {}
    # A template for the trigger's page. It gets `trigger`, `can_manage` and `is_creator`, and
    # `panel_context`. Those with only Run see it too: show a secret address only to managers.
    panel = ""
    route = ""  # the URL name that callers post to. The panel gets it as `address`.

    def panel_context(self, trigger: Trigger, viewer: Member) -> dict[str, Any]:
        return {"address": trigger.public_url(self.route)} if self.route else {}

    def key_examples(self, trigger: Trigger) -> str:
        """HTML to show to whoever has just made a new key."""
        return ""

    def caller_inputs(self, trigger: Trigger, declared: Collection[str]) -> Collection[str]:
        """Which of the target's inputs outsiders supply. An agent's one input is `message`."""
        return declared

    def names_its_callers(self, trigger: Trigger) -> bool:
        """Whether setting it up already says who may talk to its agent, so that a workspace file
        need not list `message` in `accept_unsafe`."""
        return self.is_channel

    def sample_inputs(self, trigger: Trigger) -> dict[str, Any]:
        """What the form for firing by hand starts with. Inputs that callers do not supply are
        not on that form, and get these values."""
        return {}

    def own_calls(self, trigger: Trigger) -> list[tuple[Tool, Resolution]]:
        """The tools that it calls before any run, each with the account that it would use."""
        return []

    def run_as(self, trigger: Trigger, claims: Claims | None) -> Member:
        """The identity that a run gets: by default the creator's, whatever the claims say."""
        return trigger.creator

    def lends_accounts(self, trigger: Trigger) -> bool:
        """False where `run_as` gives each caller an identity, with connections of their own."""
        return True

    def check(self, trigger: Trigger) -> None:
        """Raise `Refused` if it cannot be switched on. Runs in a transaction: no network."""

    def changed(self, trigger: Trigger) -> None:
        """Called in the transaction that made it, or changed its settings, key or state."""


KINDS: dict[str, Kind] = {}

K = TypeVar("K", bound=type[Kind])


def register(kind: K) -> K:
    KINDS[kind.name] = kind()
    return kind


def kind_of(trigger: Trigger) -> Kind:
    return KINDS[trigger.kind]


def lends_accounts(trigger: Trigger) -> bool:
    """Whether its runs use its creator's connections, and not each caller's own."""
    return kind_of(trigger).lends_accounts(trigger)
