"""granite-4.0-350m under llama.cpp, and two real servers on a small git repository.

`make real-model` installs them.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from tests.support import node
from tests.support.ports import free_port
from tests.support.waiting import wait_until

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
INSTALLED = Path(os.environ.get("REAL_MODEL_DIR") or CACHE / "pinkfish/real-model").resolve()
CONTEXT_TOKENS = 8192
# A small model that starts to repeat itself would go on for minutes.
REPLY_TOKENS = 200

COMMITS = {
    "Start the handbook": {
        "README.md": "This is the handbook of Kelp & Cedar Outfitters.\n",
        "office.txt": "The office is at 48 Harbor Lane. The door code is 7351.\n",
    },
    "Add the travel policy": {
        "policies/travel.md": "A hotel may cost up to 140 euros a night.\n",
        "policies/leave.md": "Everyone has 27 days of leave a year.\n",
    },
    "List the suppliers": {"suppliers.csv": "supplier,city\nRopeworks,Bergen\nSailcloth,Porto\n"},
}


def installed(path):
    assert (INSTALLED / path).exists(), f"{INSTALLED / path} is missing. Run: make real-model"
    return str(INSTALLED / path)


@contextlib.contextmanager
def serve_model():
    """Yield the model's base URL for Chat Completions. It always takes the likeliest token."""
    port = free_port()
    command = [
        *(installed("llama/bin/llama-server"), "--model", installed("granite.gguf"), "--jinja"),
        *("--host", "127.0.0.1", "--port", str(port), "--parallel", "1", "--temp", "0"),
        *("--ctx-size", str(CONTEXT_TOKENS), "--n-predict", str(REPLY_TOKENS)),
        # Its threads spin while they wait for each other, so on a busy machine one is quickest.
        *("--threads", os.environ.get("REAL_MODEL_THREADS", "1")),
    ]

    def is_ready():
        assert process.poll() is None, Path(log.name).read_text()
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").read()

    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            wait_until(is_ready)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def git(folder, *arguments):
    # Fixed dates give fixed commit ids, and so the same prompts each time.
    dates = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], "2025-03-04T09:00:00Z")
    environment = {"PATH": os.environ["PATH"], **dates}
    return subprocess.check_output(["git", *arguments], cwd=folder, env=environment, text=True)


def make_handbook(folder):
    """Make `folder` the repository as it is at first. A server may stay at work in it."""
    folder.mkdir(exist_ok=True)
    for each in folder.iterdir():
        shutil.rmtree(each) if each.is_dir() else each.unlink()
    git(folder, "init", "--quiet", "--initial-branch", "main")
    git(folder, "config", "user.name", "Builder")
    git(folder, "config", "user.email", "builder@example.com")
    (folder / "policies").mkdir()
    for message, files in COMMITS.items():
        for name, text in files.items():
            (folder / name).write_text(text)
        git(folder, "add", ".")
        git(folder, "commit", "--quiet", "--message", message)
    git(folder, "branch", "winter-prices")
    (folder / "policies/leave.md").write_text("Everyone has 29 days of leave a year.\n")
    (folder / "todo.txt").write_text("Order more lanterns.\n")


def git_server(folder):
    """It starts in `folder`, so that no prompt holds the name of a temporary folder."""
    program = installed("python/bin/mcp-server-git")
    return ["sh", "-c", 'cd "$0" && exec "$@"', str(folder), program, "--repository", "."]


def files_server(folder):
    return list(node.command("mcp-server-filesystem", str(folder)))
