from django.core.files.uploadedfile import SimpleUploadedFile

from tools.resources.datastore.records import put_records
from tools.resources.models import Resource


def test_a_resource_is_created_changed_and_deleted(builder, signed_in):
    client = signed_in(builder)
    assert client.post("/resources/new/", {"kind": "filestore", "name": "Files"}).url == (
        "/resources/files-2/"
    )
    client.post("/resources/files-2/settings/", {"name": "Drive", "run_can_write": "on"})
    assert Resource.objects.values_list("name", "run_can_write").get() == ("Drive", True)
    assert "Drive" in client.get("/resources/?q=dri").text
    client.post("/resources/files-2/delete/")
    assert not Resource.objects.exists()


def test_editing_a_record_keeps_types_and_what_changed_meanwhile(builder, prices, signed_in):
    put_records(builder, prices, {"a": {"zip": "12345", "n": 1, "note": "changed meanwhile"}})
    form = {"field:zip": "54321", "field:n": "2.50", "field:note": "old", "new_name": "live"}
    shown = {"initial-field:zip": "12345", "initial-field:n": "1", "initial-field:note": "old"}
    url = f"/resources/prices/records/{prices.records.get().pk}/"
    signed_in(builder).post(url, form | shown | {"new_value": "true"})
    expected = {"zip": "54321", "n": 2.5, "note": "changed meanwhile", "live": True}
    assert prices.records.get().fields == expected


def test_a_typed_value_takes_the_type_of_its_column(builder, prices, signed_in):
    put_records(builder, prices, {"a": {"price": 5, "version": "1.9"}})
    client, url = signed_in(builder), "/resources/prices/records/new/"
    assert "can mean 1.5 or 1500" in client.post(url, {"field:price": "1,500"}).text
    client.post(url, {"key": "b", "field:price": "1,500.00", "field:version": "1.10"})
    assert prices.records.get(key="b").fields == {"price": 1500, "version": "1.10"}


def test_the_table_is_paged_searched_and_shows_text_as_text(builder, prices, signed_in):
    put_records(builder, prices, {f"k{n}": {"<b>": f"<i>{n}\ud800"} for n in range(51)})
    client = signed_in(builder)
    assert len(client.get("/resources/prices/?page=2").context["rows"]) == 1
    page = client.get("/resources/prices/?q=K50").text
    assert "&lt;i&gt;50" in page
    assert "k49" not in page
    assert "<b>" not in page


def test_an_upload_keeps_the_good_files_and_names_the_others(builder, handbook, signed_in):
    files = [SimpleUploadedFile(name, b"<script>x</script>Hi") for name in ("a.html", "b.exe")]
    client = signed_in(builder)
    page = client.post("/resources/handbook/upload/", {"files": files}, follow=True).text
    assert "“b.exe” is not a PDF" in page
    assert "Indexing 1 document" in page
    download = client.get(f"/resources/files/{handbook.files.get().pk}/download/")
    assert download["Content-Type"] == "application/octet-stream"


def test_a_text_file_is_written_and_edited_in_the_browser(builder, drive, signed_in):
    client = signed_in(builder)
    client.post("/resources/drive/write/", {"name": "a.md", "text": "one"})
    assert "already" in client.post("/resources/drive/write/", {"name": "a.md", "text": "x"}).text
    client.post(f"/resources/files/{drive.files.get().pk}/edit/", {"text": "two\r\nthree"})
    assert drive.files.get().read() == b"two\nthree"
