"""Making it safe for several threads to import a library for the first time at once.

Heavy libraries are imported where they are used, so just after a start many threads do so together.
Python locks each module apart. Two threads that enter one library by different modules then wait
for each other, and Python frees them by failing one, or by handing it a half-made module.
"""

import importlib
import sys
from contextlib import ExitStack, suppress
from types import ModuleType
from typing import Any

# Python has no public hook that comes before its own locks. A test fails if these move.
_machinery: Any = vars(importlib)["_bootstrap"]
_find_and_load = _machinery._find_and_load


def lock_imports_by_library() -> None:
    """From now on, one thread at a time imports from each top-level package."""
    _machinery._find_and_load = _load_in_turn


def _load_in_turn(name: str, *arguments: Any) -> ModuleType:
    with ExitStack() as held:
        if name not in sys.modules:
            # If two libraries import each other, Python's own locks must do.
            with suppress(_machinery._DeadlockError):
                held.enter_context(_machinery._ModuleLockManager(f"{name.partition('.')[0]}.*"))
        return _find_and_load(name, *arguments)
