"""Many files at once, zips, and files that need an encoding."""

from django.core.files.uploadedfile import SimpleUploadedFile

from tests.support.files import printed, saved, zipped
from tests.support.resources import pdf
from tests.tools.files.test_reading import joined
from tools.artifacts import save_artifact
from tools.files import reading
from tools.resources import files
from tools.resources.files import save_file
from tools.resources.models import Indexing, Passage
from tools.resources.tasks import index_documents

RUSSIAN = "Иванов".encode("windows-1251")


def upload(client, resource, contents):
    sent = [SimpleUploadedFile(name, content) for name, content in contents.items()]
    address = f"/resources/{resource.slug}/upload/"
    return client.post(address, {"files": sent}, headers={"Accept": "application/json"}).json()


def test_more_than_a_hundred_files_are_taken_at_once(builder, drive, signed_in):
    answer = upload(signed_in(builder), drive, {f"{each}.txt": b"x" for each in range(101)})
    assert (answer["added"], drive.files.count()) == (101, 101)


def test_a_knowledge_base_unpacks_a_zip_and_names_what_it_left_out(
    builder, handbook, drive, signed_in, monkeypatch
):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 2_000)
    client = signed_in(builder)
    parts = {"hr/a.txt": "One", "it/a.txt": "Two", "../b.md": "Three", "__MACOSX/._a.txt": "x"}
    bundle = {"all.zip": zipped(parts | {"run.exe": "x", "big.txt": "x" * 2_001})}
    answer = upload(client, handbook, bundle)
    assert {each.name for each in handbook.files.all()} == {"hr_a.txt", "it_a.txt", ".._b.md"}
    assert [each.split(" is ")[0] for each in answer["problems"]] == [
        *("In “all.zip”: “run.exe”", "In “all.zip”: “big.txt”")
    ]
    ids = set(handbook.files.values_list("pk"))
    assert (
        upload(client, handbook, {"all.zip": zipped(parts | {"hr/a.txt": "New"})})["replaced"] == 3
    )
    assert len(ids & set(handbook.files.values_list("pk"))) == 2
    upload(client, drive, bundle)
    assert drive.files.get().name == "all.zip"


def test_a_zip_that_is_damaged_or_holds_too_many_files_adds_nothing(builder, handbook, signed_in):
    many = zipped({f"{each}.txt": "x" for each in range(1_001)})
    damaged, crowded = upload(signed_in(builder), handbook, {"a.zip": b"x", "b.zip": many})[
        "problems"
    ]
    assert "damaged" in damaged and "1,000 files" in crowded
    assert not handbook.files.exists()


def test_a_document_is_indexed_once_its_encoding_is_picked(builder, handbook, signed_in):
    client, stored = signed_in(builder), save_file(builder, handbook, "staff.txt", RUSSIAN)
    index_documents()
    assert "Pick an encoding" in client.get("/resources/handbook/").text
    address = f"/resources/files/{stored.pk}/"
    assert "Иванов" in client.get(address, {"encoding": "windows-1251"}).text
    client.post(f"{address}encoding/", {"encoding": "utf-8"})
    assert not Passage.objects.exists()
    client.post(f"{address}encoding/", {"encoding": "windows-1251"})
    assert Passage.objects.get().text == "Иванов"


def test_an_attachments_encoding_is_named_by_the_model_or_picked_by_the_person(
    context, use, failure, signed_in
):
    read, file = "artifacts_read_artifact", {"artifact": "staff.txt"}
    artifact = save_artifact(context.member, context.scope, "staff.txt", RUSSIAN)
    assert "is not UTF-8 text: line 1" in failure(read, **file)
    assert use(read, **file, encoding="cp1251")["text"] == "Иванов"
    signed_in(context.member).post(
        f"/artifacts/{artifact.pk}/encoding/", {"encoding": "windows-1251"}
    )
    assert use(read, **file)["text"] == "Иванов"


def test_a_document_says_which_of_its_pages_were_not_read(builder, handbook, monkeypatch):
    monkeypatch.setattr(reading, "has_ocr", lambda: False)
    save_file(builder, handbook, "a.pdf", joined(pdf("Terms"), saved(printed("Signed"), "PDF")))
    index_documents()
    indexing = Indexing.objects.get()
    assert (indexing.state, indexing.problem[:30]) == ("ready", "Page 2: This page is a picture")
