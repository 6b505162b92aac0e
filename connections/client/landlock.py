"""A program that confines itself with Linux's Landlock and then becomes a server.

    python -I -S landlock.py RULES COMMAND...

RULES is the JSON of `Rules`. It is a program because the limits must be set between fork and
exec, where a process with threads cannot safely run Python. It imports nothing of Pinkfish.
"""

import contextlib
import ctypes
import json
import os
import signal
import stat
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

# From linux/landlock.h. The system calls have these numbers on every common architecture.
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION = PATH_BENEATH = 1
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, REFER, TRUNCATE = 1, 2, 4, 8, 1 << 13, 1 << 14
FIRST_RIGHTS = REFER - 1
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
SCOPE_SIGNAL = 2
# From linux/prctl.h and linux/capability.h.
SET_NO_NEW_PRIVS = 38
CAPABILITY_VERSION = 0x20080522
FILE_CAPABILITIES = 0b1011  # CHOWN, DAC_OVERRIDE and FOWNER, which Landlock still limits


class Rules(TypedDict):
    """Real paths. What no rule names stays as the user's own rights have it."""

    hidden: list[str]
    read_only: list[str]
    writable: list[str]  # even inside what is hidden or read-only
    listable: list[str]  # folders whose names may be read even if they hold something hidden
    linked_home: str  # a folder whose entries are linked into $HOME, or ""


def kernel_version() -> int:
    """The version of Landlock that this system offers, or 0."""
    if sys.platform != "linux":
        return 0
    try:
        return _call("syscall", CREATE_RULESET, 0, 0, ASK_VERSION)
    except OSError:
        return 0


def confine(rules: Rules) -> None:
    """Limit this process and all that it starts, for good. Raises `OSError` if it cannot.

    Landlock also keeps it from the memory, environment and open files of other processes.
    """
    version = kernel_version()
    everything = FIRST_RIGHTS | REFER * (version >= 2) | TRUNCATE * (version >= 3)
    attributes = struct.pack("QQQ", everything, 0, SCOPE_SIGNAL * (version >= 6))
    ruleset = _call("syscall", CREATE_RULESET, attributes, len(attributes), 0)
    hidden = {Path(each) for each in rules["hidden"]}
    for path in _all_except(hidden):
        _allow(ruleset, path, EXECUTE | READ_FILE | READ_DIR)
    for path in _all_except(hidden | {Path(each) for each in rules["read_only"]}):
        _allow(ruleset, path, everything)
    for name in rules["writable"]:
        _allow(ruleset, Path(name), everything)
    for name in rules["listable"]:
        _allow(ruleset, Path(name), READ_DIR)
    _drop_capabilities()
    _call("prctl", SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _all_except(excluded: set[Path], top: Path = Path("/")) -> Iterator[Path]:
    """Landlock can only allow, so this gives the neighbours of each step to what is excluded."""
    above = {parent for path in excluded for parent in path.parents}
    waiting = [top]
    while waiting:
        path = waiting.pop()
        if path in excluded:
            continue
        if path not in above:
            yield path
            continue
        with contextlib.suppress(OSError):
            waiting += path.iterdir()


def _allow(ruleset: int, path: Path, rights: int) -> None:
    # A path that has gone, or takes no rule, is left forbidden. A link gives nothing of its target.
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        try:
            if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
                rights &= FILE_RIGHTS
            rule = struct.pack("=Qi", rights, descriptor)
            _call("syscall", ADD_RULE, ruleset, PATH_BENEATH, rule, 0)
        finally:
            os.close(descriptor)


def _drop_capabilities() -> None:
    """Root's would open other ways to the same secrets, such as kernel memory."""
    header, held = struct.pack("Ii", CAPABILITY_VERSION, 0), ctypes.create_string_buffer(24)
    _call("capget", header, held)
    kept = struct.unpack("6I", held.raw)[0] & FILE_CAPABILITIES
    _call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def _call(function: str, *arguments: object) -> int:
    values = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = ctypes.CDLL(None, use_errno=True)[function](*values)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def main() -> None:
    rules: Rules = json.loads(sys.argv[1])
    links = []
    if source := rules["linked_home"]:
        excluded = {Path(each) for each in rules["hidden"] + rules["read_only"]}
        links = list(_all_except(excluded, Path(source)))
    confine(rules)
    # Only now: an earlier server may have left links of its own there, to anywhere.
    for target in links:
        link = Path.home() / target.relative_to(source)
        with contextlib.suppress(OSError):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, which is inherited
        signal.signal(number, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])  # noqa: S606


if __name__ == "__main__":
    main()
