import pytest
from django.core.files.storage import default_storage

from core.errors import Refused
from tests.support.resources import pdf
from tools.resources import files
from tools.resources.actions import delete_resource
from tools.resources.files import save_file

WRITE, READ = "filestore_write_file", "filestore_read_file"


def test_files_are_written_replaced_listed_read_and_deleted(drive, use, failure):
    use(WRITE, resource="drive", name="a.txt", content="one")
    use(WRITE, resource="drive", name="a.txt", content="two")
    use(WRITE, resource="drive", name="../b.xlsx", rows=[{"n": 1}])
    listed = use("filestore_list_files", resource="drive")["files"]
    assert sorted(each["name"] for each in listed) == [".._b.xlsx", "a.txt"]
    assert use(READ, resource="drive", name="A.TXT")["text"] == "two"
    assert use(READ, resource="drive", name="../b.xlsx")["text"] == "n\n1\n"
    use("filestore_delete_file", resource="drive", name="a.txt")
    assert "has no file" in failure(READ, resource="drive", name="a.txt")


def test_a_pdf_is_read_as_text_and_an_artifact_is_copied(builder, drive, use):
    save_file(builder, drive, "terms.pdf", pdf("First", "Second"))
    assert (
        use(READ, resource="drive", name="terms.pdf")["text"]
        == "[Page 1]\nFirst\n\n[Page 2]\nSecond"
    )
    use("artifacts_write_artifact", name="note.md", content="kept")
    use(WRITE, resource="drive", name="copy.md", artifact="note.md")
    assert drive.files.get(name="copy.md").read() == b"kept"


def test_stored_files_go_with_their_resource(builder, drive, django_capture_on_commit_callbacks):
    path = save_file(builder, drive, "a.txt", b"one").file.name
    assert default_storage.exists(path)
    with django_capture_on_commit_callbacks(execute=True):
        delete_resource(builder, drive)
    assert not default_storage.exists(path)


@pytest.mark.parametrize(
    ("limit", "value", "name"),
    [("MAX_FILE_BYTES", 4, "a.txt"), ("MAX_TOTAL_BYTES", 4, "a.txt"), ("MAX_FILES", 1, "b.txt")],
)
def test_a_file_past_a_limit_is_refused_and_replaces_nothing(
    builder, drive, monkeypatch, limit, value, name
):
    save_file(builder, drive, "a.txt", b"one")
    monkeypatch.setattr(files, limit, value)
    with pytest.raises(Refused, match=r"larger than|does not fit"):
        save_file(builder, drive, name, b"longer")
    assert [each.read() for each in drive.files.all()] == [b"one"]
