import os
import time
from pathlib import Path

import pytest

from core.errors import JobInterrupted
from core.processes import OutOfMemory, OutOfTime, ProcessFailed, run_capped
from tests.support import capped
from tools.files.content import UnreadableFile

CAPS = {"seconds": 60, "memory_bytes": 100_000_000}


def test_the_process_has_no_settings_and_leaves_no_folder(monkeypatch):
    monkeypatch.setenv("PINKFISH_SECRET_KEY", "secret")
    seen = run_capped(capped.surroundings, "héllo", **CAPS)
    assert seen["greeting"] == "héllo"
    assert "PINKFISH_SECRET_KEY" not in seen["environment"]
    assert not Path(seen["folder"]).exists()


def test_a_refusal_comes_back_as_it_was_raised():
    with pytest.raises(UnreadableFile, match="Not this one"):
        run_capped(capped.refuse, **CAPS)


def test_an_exception_or_a_crash_is_a_failure():
    with pytest.raises(ProcessFailed, match="ValueError"):
        run_capped(int, "x", **CAPS)
    with pytest.raises(ProcessFailed, match="crashed"):
        run_capped(os._exit, 1, **CAPS)


@pytest.mark.parametrize("function", [capped.hoard, capped.hoard_in_a_child])
def test_memory_is_capped(function):
    with pytest.raises(OutOfMemory, match="100 MB"):
        run_capped(function, **CAPS)


def test_time_is_capped():
    with pytest.raises(OutOfTime):
        run_capped(time.sleep, 60, **CAPS | {"seconds": 0.1})


def test_stopping_ends_the_process(tmp_path):
    (pid := tmp_path / "pid").touch()

    def check():
        if pid.read_text():
            raise JobInterrupted

    with pytest.raises(JobInterrupted):
        run_capped(capped.wait, pid, check=check, **CAPS)
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)
