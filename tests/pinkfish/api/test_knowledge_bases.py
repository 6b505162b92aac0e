import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test.client import MULTIPART_CONTENT

from tests.support import make
from tests.support.model_server import call, say
from tests.support.resources import resource
from tools.resources.files import save_file
from tools.resources.models import Passage
from tools.resources.tasks import index_documents

DOCUMENTS = "/api/knowledge-bases/handbook/documents"


@pytest.fixture
def handbook(builder, teammate):
    return resource(builder, "knowledge_base", "Handbook", run=[teammate])


def add(client, contents, **fields):
    files = [SimpleUploadedFile(name, content) for name, content in contents.items()]
    return client.post(DOCUMENTS, {"files": files, **fields}, MULTIPART_CONTENT)


def test_a_program_fills_a_knowledge_base_watches_it_and_deletes_from_it(api, builder, handbook):
    client = api(builder, "knowledge")
    added = add(client, {"a.txt": "Café".encode("cp1252"), "b.exe": b"x"}, encoding="windows-1252")
    [document], [problem] = added.json()["documents"], added.json()["problems"]
    assert (added.status_code, document["state"], "b.exe" in problem) == (202, "waiting", True)
    index_documents()
    assert [each["state"] for each in client.get(DOCUMENTS).json()["results"]] == ["ready"]
    assert Passage.objects.get().text == "Café"
    assert client.delete(f"{DOCUMENTS}/{document['id']}").status_code == 204
    assert not handbook.files.exists()


def test_filling_needs_its_own_scope_the_right_to_write_and_a_file_that_fits(
    api, builder, teammate, admin, handbook
):
    own, file = api(builder, "knowledge"), {"a.txt": b"x"}
    answers = [
        *(add(api(builder), file), own.get("/api/agents")),
        *(add(api(admin, "knowledge"), file), add(api(teammate, "knowledge"), file)),
        *(add(own, {"a.exe": b"x"}), add(own, {}), add(own, file, encoding="klingon")),
    ]
    assert [each.status_code for each in answers] == [403, 403, 404, 409, 409, 400, 400]
    assert not handbook.files.exists()


def test_a_run_names_its_sources(api, builder, handbook, model):
    save_file(builder, handbook, "leave.md", b"# Parents\nLeave lasts twenty weeks.")
    index_documents()
    model.script(call("knowledge-base_search", {"query": "leave"}), say("Twenty weeks."))
    run = make.chat(builder, make.agent(builder, handbook))
    assert api(builder).get(f"/api/runs/{run.pk}").json()["sources"] == [
        {"document": "leave.md", "page": None, "section": "Parents"}
    ]
