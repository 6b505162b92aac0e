"""Which tools a builder chose, and the connections pinned to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

# Above this many checked tools, a model searches its tools instead of being given all.
DISCOVERY_THRESHOLD = 25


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

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Selection":
        return cls(
            {
                key: Choice(frozenset(each["only"]) if "only" in each else None, each.get("pin"))
                for key, each in stored.items()
            }
        )

    def to_json(self) -> dict[str, Any]:
        return {
            key: ({} if choice.only is None else {"only": sorted(choice.only)})
            | ({"pin": choice.pin} if choice.pin else {})
            for key, choice in sorted(self.choices.items())
        }

    def ids(self, kind: str) -> list[str]:
        return [key.partition(":")[2] for key in self.choices if key.startswith(f"{kind}:")]

    def without(self, kind: str) -> "Selection":
        kept = {key: each for key, each in self.choices.items() if not key.startswith(f"{kind}:")}
        return Selection(kept, self.exact)

    def includes(self, toolset_key: str, tool_name: str) -> bool:
        return toolset_key in self.choices and self.choices[toolset_key].includes(tool_name)

    def pin(self, toolset_key: str) -> str | None:
        return self.choices.get(toolset_key, Choice()).pin
