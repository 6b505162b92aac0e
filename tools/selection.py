"""Which tools a builder chose, and the connections pinned to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

# Above this many checked tools, a model searches its tools instead of being given all.
DISCOVERY_THRESHOLD = 25
# In a stored selection, the key that stands for `everything`.
_EVERYTHING = "*"


@dataclass(frozen=True)
class Choice:
    # The toolset's own names for the chosen tools; None for all, now and later.
    only: frozenset[str] | None = None
    # A bare id, so that deleting the connection breaks the pin rather than removing it.
    pin: str | None = None

    def includes(self, tool_name: str) -> bool:
        return self.only is None or tool_name in self.only


@dataclass(frozen=True)
class Selection:
    """Choices by toolset key: `server:<id>`, `service:<slug>`, `agent:<id>`, `workflow:<id>`."""

    choices: Mapping[str, Choice] = field(default_factory=dict)
    exact: bool = False  # without the locked tools that every agent has, unless they are chosen
    everything: bool = False  # Coworker's: all that the member may use, with no choices or pins

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Selection":
        if _EVERYTHING in stored:
            return cls(everything=True)
        return cls(
            {
                key: Choice(frozenset(each["only"]) if "only" in each else None, each.get("pin"))
                for key, each in stored.items()
            }
        )

    def to_json(self) -> dict[str, Any]:
        if self.everything:
            return {_EVERYTHING: {}}
        return {
            key: ({} if choice.only is None else {"only": sorted(choice.only)})
            | ({"pin": choice.pin} if choice.pin else {})
            for key, choice in sorted(self.choices.items())
        }

    def ids(self, kind: str) -> list[str]:
        return [key.partition(":")[2] for key in self.choices if key.startswith(f"{kind}:")]

    def ids_or_all(self, kind: str) -> list[str] | None:
        """As providers take them: None for all."""
        return None if self.everything else self.ids(kind)

    def without(self, kind: str) -> "Selection":
        kept = {key: each for key, each in self.choices.items() if not key.startswith(f"{kind}:")}
        return Selection(kept, self.exact, self.everything)

    def includes(self, toolset_key: str, tool_name: str) -> bool:
        choice = self.choices.get(toolset_key)
        return choice.includes(tool_name) if choice else self.everything

    def pin(self, toolset_key: str) -> str | None:
        return self.choices.get(toolset_key, Choice()).pin
