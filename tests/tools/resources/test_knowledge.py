import uuid
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from core.errors import Refused
from tests.support.resources import pdf
from tools.discovery.retrieval_model import embedder_loader
from tools.files import parsing, reading
from tools.files.content import Page
from tools.files.writing.formats import make_file
from tools.resources.files import save_file
from tools.resources.knowledge import indexing, passages
from tools.resources.knowledge.passages import MAX_PASSAGE_CHARACTERS, split_pages
from tools.resources.models import Indexing, Passage
from tools.resources.tasks import index_documents

pytestmark = pytest.mark.postgres

SEARCH = "knowledge-base_search"


@pytest.fixture
def add(builder, handbook):
    def add(name, content):
        document = save_file(builder, handbook, name, content)
        index_documents()
        return Indexing.objects.get(document=document)

    return add


@pytest.fixture
def search(use):
    return lambda query: use(SEARCH, resource="handbook", query=query)["passages"]


def test_a_passage_is_found_by_words_that_have_combining_marks(add, search):
    add("pay.txt", "वेतन हर महीने मिलता है।".encode())
    add("leave.txt", "छुट्टी की नीति: तीस दिन।".encode())
    assert ["तीस" in str(each) for each in search("छुट्टी नीति")] == [True]


def test_each_format_is_searched_with_its_page_or_section(add, search):
    add("terms.PDF", pdf("Welcome aboard.", "Refunds take ten days."))
    add("leave.docx", make_file("leave.docx", "# Leave\n\nHolidays are thirty days.", None)[0])
    add("it.md", b"# IT\n## Laptops\nEncrypt the disk.\n## Phones\nUse a PIN.")
    add("site.html", b"<script>secret()</script><h2>Parking</h2>Use <b>gate</b> B &amp; C.<p>Bye")
    add("café.txt", "Le café ouvre à midi.".encode())
    for query, expected in {
        "refund": ["terms.PDF", 2, None, "Refunds take ten days."],
        "holiday": ["leave.docx", None, "Leave", "Leave\n\nHolidays are thirty days."],
        "encrypting": ["it.md", None, "Laptops", "IT\nLaptops\nEncrypt the disk."],
        "gate": ["site.html", None, "Parking", "Parking\n\nUse gate B & C.\n\nBye"],
        "midi": ["café.txt", None, None, "Le café ouvre à midi."],
    }.items():
        assert [list(each.values())[:4] for each in search(query)] == [expected]
    assert search("secret") == []


def test_a_replaced_document_is_no_longer_found(add, search):
    add("a.txt", b"Apples")
    assert search("apples")
    add("a.txt", b"Pears")
    assert (search("apples"), len(search("pears"))) == ([], 1)


def test_passages_are_bounded_end_at_sentences_and_lose_no_text():
    text = "A short sentence stands here. " * 100 + "x" * 2_000
    pieces = [each.text for each in split_pages([Page(None, text)])]
    assert max(map(len, pieces)) <= MAX_PASSAGE_CHARACTERS
    assert pieces[0].endswith("here.")
    assert "".join("".join(pieces).split()) == "".join(text.split())


def test_a_file_that_cannot_be_indexed_says_why(add):
    assert "password" in add("locked.pdf", pdf("Text", password="secret")).problem
    assert "damaged" in add("broken.docx", b"no zip").problem
    assert "no text" in add("empty.md", b" \n").problem
    with pytest.raises(Refused, match="is not a PDF"):
        add("program.exe", b"")


@pytest.mark.parametrize(
    ("module", "limit", "value", "name", "message"),
    [
        (reading, "MAX_SECONDS", 0, "a.pdf", "more than 0 s"),
        (parsing, "MAX_TEXT_CHARACTERS", 5, "a.md", "5 characters"),
        (passages, "MAX_PASSAGES", 1, "a.md", "at most 1 passages"),
    ],
)
def test_a_document_past_a_limit_fails_whole(add, monkeypatch, module, limit, value, name, message):
    monkeypatch.setattr(module, limit, value)
    failed = add(name, pdf("One", "Two") if name == "a.pdf" else b"# A\none\n# B\ntwo")
    assert (failed.state, Passage.objects.count()) == ("failed", 0)
    assert message in failed.problem


def test_a_pdf_that_needs_too_much_memory_fails_and_says_so(add, monkeypatch):
    monkeypatch.setattr(reading, "MAX_MEMORY_BYTES", 10**6)
    assert "more than 1 MB of memory" in add("a.pdf", pdf("x" * 3_000_000)).problem


def test_the_sweep_takes_over_from_a_dead_worker_once_its_lease_lapses(builder, handbook, use):
    save_file(builder, handbook, "a.txt", b"Apples")
    soon = timezone.now() + timedelta(minutes=1)
    Indexing.objects.update(state="reading", lease=uuid.uuid4(), lease_ends_at=soon, attempts=1)
    index_documents()
    answer = use(SEARCH, resource="handbook", query="apples")
    assert answer == {"passages": [], "documentsNotIndexedYet": 1}
    Indexing.objects.update(lease_ends_at=timezone.now())
    index_documents()
    listed = use("knowledge-base_list_documents", resource="handbook")
    assert listed["documents"] == [{"name": "a.txt", "state": "ready"}]


def test_a_document_that_keeps_killing_its_worker_is_given_up(builder, handbook):
    save_file(builder, handbook, "a.txt", b"Apples")
    Indexing.objects.update(state="reading", attempts=indexing.MAX_ATTEMPTS)
    index_documents()
    assert "was interrupted 3 times" in Indexing.objects.get().problem


@pytest.mark.peers
def test_the_model_finds_by_meaning_what_was_indexed_before_it_came(
    add, search, settings, monkeypatch
):
    from tools.discovery.ranking.embedder import (
        DEFAULT_MODEL,
        TOKENIZER_FILE,
        WEIGHTS_FILE,
        _model_file,
    )

    add("a.md", b"# Refunds\nWe return the charge in ten days.\n# Parking\nCars use gate B.")
    assert search("get my money back") == []
    _model_file(DEFAULT_MODEL, WEIGHTS_FILE, None)
    settings.PINKFISH_RETRIEVAL_MODEL = str(_model_file(DEFAULT_MODEL, TOKENIZER_FILE, None).parent)
    assert embedder_loader().wait()
    monkeypatch.setattr(indexing, "EMBEDDED_AT_ONCE", 1)
    indexing.index_next()
    assert Indexing.objects.values_list("state", "embedded_count").get() == ("embedding", 1)
    index_documents()
    assert Indexing.objects.values_list("state", "embedded_count").get() == ("ready", 2)
    assert search("get my money back")[0]["section"] == "Refunds"


def test_a_document_stays_until_its_replacement_has_been_read(
    add, search, builder, handbook, signed_in
):
    def upload(content):
        file = SimpleUploadedFile("terms.pdf", content)
        address = f"/resources/{handbook.slug}/upload/"
        return signed_in(builder).post(address, {"files": file}, follow=True).text

    add("terms.pdf", pdf("Refunds take ten days."))
    assert "“terms.pdf” was not replaced" in upload(b"%PDF-1.7 broken")
    index_documents()
    assert [each["text"] for each in search("refunds")] == ["Refunds take ten days."]
    assert "“terms.pdf” was replaced." in upload(pdf("Refunds take two days."))
    assert [each["text"] for each in search("refunds")] == ["Refunds take two days."]
    index_documents()
    assert Indexing.objects.get().state == "ready"
