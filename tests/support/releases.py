"""Earlier releases of Pinkfish, each with the libraries that it was locked to."""

import subprocess
import sys

from filelock import FileLock

from tests.support.install import ROOT

# One commit for each format of stored data.
RELEASES = ["0d6b9e6"]


def program_of(commit):
    """That release's `pinkfish` command. It is installed from git's history on first use."""
    folder = (ROOT / ".tools").resolve() / "releases" / commit
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "installed").exists():
            _install(commit, folder)
            (folder / "installed").touch()
    return [str(folder / ".venv/bin/python"), str(folder / "manage.py")]


def _install(commit, folder):
    source = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=source.stdout, check=True)
    sync = ["sync", "--quiet", "--frozen", "--no-dev", "--python", sys.executable]
    subprocess.run([ROOT / ".tools/uv/bin/uv", *sync], cwd=folder, check=True)
