import os
import sys
from pathlib import Path

import pytest

from connections import client
from connections.client import Endpoint, UpstreamError, landlock, stdio
from core.event_loop import wait_for

# Each tool tries one thing with one path, and answers with what came of it.
SERVER = """
import json, os, pathlib, sys, tempfile
TOOLS = {
    "read": lambda path: path.read_text(),
    "write": lambda path: path.write_text("new") and "done",
    "open_to_write": lambda path: path.open("r+").close() or "done",
    "list": lambda path: sorted(os.listdir(path)),
    "link": lambda path: os.link(path, sys.argv[1] + "/link") or "done",
    "temporary": lambda path: tempfile.TemporaryFile(dir=os.getenv("TMPDIR")).close() or "done",
}
for line in sys.stdin:
    message = json.loads(line)
    if "id" not in message:
        continue
    result, params = {"protocolVersion": "2024-11-05", "capabilities": {}}, message["params"]
    if message["method"] != "initialize":
        try:
            outcome = TOOLS[params["name"]](pathlib.Path(params["arguments"]["path"]).expanduser())
        except OSError as error:
            outcome = "refused" if error.errno in (1, 13, 18) else repr(error)
        result = {"structuredContent": {"outcome": outcome}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


@pytest.fixture(autouse=True)
def data(settings, tmp_path, monkeypatch):
    """A data folder inside the user's home, as by default."""
    monkeypatch.setattr(stdio, "EXIT_SECONDS", 0.2)
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = settings.PINKFISH_DATA_DIR = tmp_path / ".local/share/pinkfish"
    settings.MEDIA_ROOT = folder / "files"
    for name in ("keys.json", "pinkfish.sqlite3", "files/report", "other/note"):
        put(folder / name)
    yield folder
    wait_for(client.close_all())


def put(path, text="marked"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def server(*arguments):
    command = (sys.executable, "-c", SERVER, *map(str, arguments))
    endpoint = Endpoint("local", "Local", command=command)

    def use(tool, path=""):
        result = wait_for(client.call_tool(endpoint, tool, {"path": str(path)}))
        return result["structuredContent"]["outcome"]

    return use


def test_a_command_can_neither_read_nor_change_the_data_folder(data):
    use = server()
    assert use("list", data) == "refused"
    put(data / "made-later")
    for name in ("keys.json", "pinkfish.sqlite3", "files/report", "other/note", "made-later"):
        assert [use(tool, data / name) for tool in ("read", "write")] == ["refused"] * 2


@pytest.mark.parametrize("given", ["", "..", "files", "keys.json"])
def test_naming_the_data_folder_in_the_command_does_not_open_it(data, given):
    use = server(data / given)
    assert [use("read", data / name) for name in ("keys.json", "files/report")] == ["refused"] * 2


def test_links_and_proc_are_no_way_round(data, tmp_path):
    shared = put(tmp_path / "shared/file").parent
    for folder in (shared, tmp_path):
        (folder / "shortcut").symlink_to(data)
    use = server(shared)
    assert use("link", data / "keys.json") == "refused"
    with (data / "keys.json").open() as opened:
        for path in (
            shared / "shortcut/keys.json",
            tmp_path / "shortcut/keys.json",
            f"/proc/self/root{data}/keys.json",
            f"/proc/{os.getpid()}/fd/{opened.fileno()}",
            f"/proc/{os.getpid()}/environ",
        ):
            assert use("read", path) == "refused", path


def test_a_database_files_and_certificate_outside_the_data_folder_are_hidden_too(
    settings, tmp_path, monkeypatch
):
    database, log, stored, certificate, other = (
        put(tmp_path / "srv" / name) for name in ("db", "db-wal", "files/a", "key.pem", "other")
    )
    monkeypatch.setitem(settings.DATABASES, "default", {"ENGINE": "sqlite", "NAME": database})
    settings.STORAGES = {"default": {"OPTIONS": {"location": str(stored.parent)}}}
    settings.PINKFISH_SMTP_CERTIFICATE = str(certificate)
    use = server()
    assert {use("read", each) for each in (database, log, stored, certificate)} == {"refused"}
    assert use("read", other) == "marked"


def test_a_command_cannot_change_pinkfishs_code():
    use = server()
    assert use("read", landlock.__file__) == Path(landlock.__file__).read_text()
    assert {use("open_to_write", each.__file__) for each in (landlock, pytest)} == {"refused"}


def test_a_command_works_in_the_folders_that_it_is_given(data, tmp_path):
    outside, inside = put(tmp_path / "shared/old").parent, put(data / "shared/old").parent
    use = server(outside, f"--root={inside}")
    for folder in (outside, inside):
        assert (use("read", folder / "old"), use("write", folder / "new")) == ("marked", "done")
        assert use("list", folder) == ["new", "old"]


def test_a_command_finds_the_users_settings_and_has_room_for_caches(tmp_path):
    put(tmp_path / ".npmrc", "registry")
    use = server()
    assert use("read", "~/.npmrc") == "registry"
    assert [use("write", "~/.cache-of-its-own"), use("temporary")] == ["done"] * 2


def test_without_landlock_a_command_needs_the_operators_word(data, settings, monkeypatch):
    monkeypatch.setattr(landlock, "kernel_version", lambda: 0)
    with pytest.raises(UpstreamError, match="PINKFISH_UNCONFINED_COMMANDS=true"):
        server()("list", data)
    settings.PINKFISH_UNCONFINED_COMMANDS = True
    assert "keys.json" in server()("list", data)


def test_the_operators_word_changes_nothing_where_there_is_landlock(data, settings):
    settings.PINKFISH_UNCONFINED_COMMANDS = True
    assert server()("read", data / "keys.json") == "refused"


def test_the_demo_runs_without_landlock(tmp_path, monkeypatch):
    monkeypatch.setattr(landlock, "kernel_version", lambda: 0)
    command = (sys.executable, "-m", "pinkfish.demo.crm", str(tmp_path / "crm"))
    assert wait_for(client.list_tools(Endpoint("crm", "CRM", command=command)))
