"""What a server that runs by command is kept from: Pinkfish's data, secrets and own code."""

import errno
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from django.conf import settings

from connections.client import landlock

# In the data folder: where servers keep caches, if the user's own home takes no new entries.
HOME_FOLDER = "server-home"
# Pinkfish's own code, which needs nobody's word.
DEMO_COMMAND = (sys.executable, "-m", "pinkfish.demo.crm")
UNAVAILABLE = (
    "This system has no Landlock to keep a command from Pinkfish's keys and database. "
    "The operator can accept that by setting PINKFISH_UNCONFINED_COMMANDS=true"
)


def confine_command(command: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """What to run in place of `command`, and variables to add to its environment.

    Raises `OSError` if there is no such program, or if it can be neither confined nor trusted.
    """
    if not shutil.which(command[0]):
        reason = errno.EACCES if Path(command[0]).exists() else errno.ENOENT
        raise OSError(reason, os.strerror(reason))
    if not landlock.kernel_version():
        if settings.PINKFISH_UNCONFINED_COMMANDS or tuple(command[:3]) == DEMO_COMMAND:
            return list(command), {}
        raise OSError(errno.ENOSYS, UNAVAILABLE)

    data = settings.PINKFISH_DATA_DIR.resolve()
    private, read_only = _private_paths(data), _code_paths()
    hidden = {data, *private}
    # An argument may be a path, or end in one as `--root=/srv/files` does.
    named = _resolve(filter(os.path.exists, (each.split("=", 1)[-1] for each in command[1:])))
    given = {
        folder
        for folder in named
        if data in folder.parents
        and not any(folder.is_relative_to(each) or folder in each.parents for each in private)
    }

    # A folder above something protected takes no new entries, so these two get a stand-in.
    home, real_home, variables = data / HOME_FOLDER, Path.home().resolve(), {}
    home.mkdir(mode=0o700, exist_ok=True)
    for name, folder in {"HOME": real_home, "TMPDIR": Path(tempfile.gettempdir())}.items():
        if any(each.is_relative_to(folder.resolve()) for each in hidden | read_only):
            variables[name] = str(home)

    # A program lists the folders that it imports from.
    listable = {each if each.is_dir() else each.parent for each in named} | _resolve(sys.path)
    rules = landlock.Rules(
        hidden=_names(hidden),
        read_only=_names(read_only),
        writable=_names({home, *given}),
        listable=_names(each for each in listable if not any(map(each.is_relative_to, hidden))),
        linked_home=str(real_home) if "HOME" in variables else "",
    )
    return [sys.executable, "-I", "-S", landlock.__file__, json.dumps(rules), *command], variables


def _private_paths(data: Path) -> set[Path]:
    """What is never given to a server, whether it is in the data folder or moved out of it."""
    paths: list[str | Path] = [settings.MEDIA_ROOT, data / "models"]
    paths += [each for each in data.iterdir() if each.is_file()]
    paths += [
        settings.STORAGES["default"].get("OPTIONS", {}).get("location"),
        settings.PINKFISH_SMTP_CERTIFICATE,
    ]
    database = settings.DATABASES["default"]
    if "sqlite" in database["ENGINE"]:
        file = os.path.realpath(database["NAME"])
        paths += [file + ending for ending in ("", "-wal", "-shm", "-journal")]
    passwords = Path(os.environ.get("PGPASSFILE") or Path.home() / ".pgpass")
    paths += [each for each in (Path(".env"), passwords) if os.path.lexists(each)]
    # A disk can be read around its file system.
    paths += [each for each in Path("/dev").iterdir() if each.is_block_device()]
    return _resolve(filter(None, paths))


def _code_paths() -> set[Path]:
    """Whoever could write here would run as Pinkfish at its next start."""
    root = Path(__file__).resolve().parents[2]
    folders: list[str | Path] = [sys.prefix, sys.base_prefix, "/etc", "/sys", "/proc/sys"]
    if not root.is_relative_to(sys.prefix):  # a checkout
        folders += [root / "templates", *(each.parent for each in root.glob("*/__init__.py"))]
    return _resolve(folders)


def _resolve(paths: Iterable[str | Path]) -> set[Path]:
    return {Path(os.path.realpath(each)) for each in paths}


def _names(paths: Iterable[Path]) -> list[str]:
    return sorted(map(str, paths))
