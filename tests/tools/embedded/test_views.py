import pytest
from django.urls import reverse

from tools.artifacts import save_artifact
from tools.files.writing.formats import make_file

SCRIPT = "<script>alert(1)</script>"


def url(view, artifact):
    return reverse(f"artifacts:{view}", kwargs={"pk": artifact.pk})


@pytest.mark.parametrize("view", ["preview", "download"])
def test_only_its_owner_gets_an_artifact(view, builder, teammate, admin, outsider, signed_in):
    address = url(view, save_artifact(builder, "chat", "a.txt", b"private"))
    statuses = [signed_in(who).get(address).status_code for who in (teammate, admin, outsider)]
    assert statuses == [404, 404, 404]
    assert b"private" in signed_in(builder).get(address).getvalue()


@pytest.mark.parametrize("name", ["a.html", "a.svg", "a.csv", "a.xlsx", "a.docx"])
def test_a_preview_shows_markup_as_text(name, builder, signed_in):
    artifact = save_artifact(builder, "chat", name, *make_file(name, SCRIPT, None))
    page = signed_in(builder).get(url("preview", artifact), headers={"HX-Request": "true"}).text
    assert "&lt;script&gt;alert(1)" in page
    assert "<script" not in page


@pytest.mark.parametrize("name", ["a.html", "a.svg", "a.js"])
def test_active_content_downloads_as_plain_bytes(name, builder, signed_in):
    artifact = save_artifact(builder, "chat", name, SCRIPT.encode())
    response = signed_in(builder).get(url("download", artifact))
    assert response.getvalue() == SCRIPT.encode()
    assert response["Content-Type"] == "application/octet-stream"
    assert response["Content-Disposition"] == f'attachment; filename="{name}"'
    assert response["X-Content-Type-Options"] == "nosniff"


def test_a_long_table_is_previewed_from_its_header_and_says_that_it_is_cut(builder, signed_in):
    artifact = save_artifact(builder, "chat", "a.csv", b"Deals\n\nid;name\n" + b"1;x\n" * 500)
    page = signed_in(builder).get(url("preview", artifact)).text
    assert '<th scope="col">name</th>' in page
    assert page.count("<tr>") == 99
    assert "Only the start is shown" in page


def test_an_image_is_shown_and_another_binary_file_is_offered_for_download(builder, signed_in):
    image, other = (save_artifact(builder, "chat", name, b"\0") for name in ("a.png", "a.bin"))
    client = signed_in(builder)
    assert f'<img src="{url("download", image)}"' in client.get(url("preview", image)).text
    assert "only be downloaded" in client.get(url("preview", other)).text
