"""What higher layers add to the Share dialog of one kind of object."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from accounts.models import Member, Shareable
from accounts.share_dialog.forms import ShareForm


@dataclass(frozen=True)
class Panel:
    """A section below the list of shares. Its template also gets `target` and `request`."""

    template: str
    context: Callable[[Member, Any], dict[str, Any]]


PANELS: dict[type[Shareable], list[Panel]] = defaultdict(list)
FORMS: dict[type[Shareable], type[ShareForm]] = {}


def add_panel(model: type[Shareable], panel: Panel) -> None:
    PANELS[model].append(panel)


def use_form(model: type[Shareable], form: type[ShareForm]) -> None:
    FORMS[model] = form
