"""Functions to run in a capped process. They are apart from the tests, which load Django."""

import os
import subprocess
import sys
import time

from tools.files.content import UnreadableFile

HOARD = "import time; kept = b'x' * 300_000_000; time.sleep(60)"


def surroundings(greeting):
    print("A library's chatter")
    return {"greeting": greeting, "environment": list(os.environ), "folder": os.getcwd()}  # noqa: PTH109


def refuse():
    raise UnreadableFile("Not this one.")


def hoard():
    exec(HOARD)


def hoard_in_a_child():
    subprocess.run([sys.executable, "-c", HOARD], check=False)


def wait(path):
    path.write_text(str(os.getpid()))
    time.sleep(60)
