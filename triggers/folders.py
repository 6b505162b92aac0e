"""Finding the kinds. Settings import this, so it imports nothing of Django."""

from pathlib import Path


def kind_apps() -> list[str]:
    """Each folder here that has a `kind.py` is a kind of trigger, and a Django app."""
    found = sorted(Path(__file__).parent.glob("*/kind.py"))
    return [f"triggers.{each.parent.name}" for each in found]
