from tests.support import make
from tools.discovery.capabilities import discover
from tools.discovery.retrieval_model import embedder_loader


def test_with_the_model_off_the_console_says_that_discovery_is_lexical(console):
    assert "Discovery is lexical" in console.get("/admin/discovery/").text
    assert "Discovery is lexical" not in console.get("/admin/").text


def test_a_model_that_cannot_load_is_on_the_front_page_and_discovery_goes_on(
    console, admin, settings, tmp_path
):
    settings.PINKFISH_RETRIEVAL_MODEL = str(tmp_path)
    assert embedder_loader().wait() is None
    assert "could not be loaded" in console.get("/admin/").text
    found = discover(make.context(admin), "search the web")["tools"]
    assert found[0]["name"] == "web-search_search"
