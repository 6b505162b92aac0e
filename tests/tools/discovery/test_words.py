import pytest

from tools.discovery.ranking.documents import MAX_TEXT_LENGTH, parameter_text
from tools.discovery.ranking.lexical import search_terms


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("sending emails", "gmail_send_email"),
        ("get issue", "getIssue"),
        ("github", "GitHub"),
        ("http request", "sendHTTPRequest"),
        ("urls", "Shorten URLs"),
        ("\uff50\uff44\uff46", "PDF"),
        ("天气", "获取城市天气预报"),
        ("bilibili", "获取Bilibili热榜"),
        ("छुट्टी नीति", "कंपनी की छुट्टी की नीति खोजें"),
        ("விடுமுறை", "விடுமுறை கொள்கை"),
        ("ছুটি", "ছুটি নীতি"),
        ("วันหยุด", "ค้นหานโยบายวันหยุดของบริษัท"),
        ("سياسة", "سِيَاسَة الإجازات"),
        ("שלום", "שָׁלוֹם"),
        ("re\u0301sume\u0301", "Read a résumé"),
    ],
)
def test_words_match_however_they_are_joined_or_inflected(typed, written):
    assert search_terms(typed)
    assert set(search_terms(typed)) <= set(search_terms(written))


def test_a_word_is_not_split_at_its_combining_marks():
    assert search_terms("छुट्टी नीति।") == ["छुट्टी", "नीति"]


def test_function_words_are_not_terms():
    assert search_terms("Could you please do that for me?") == []


def test_only_the_start_of_a_huge_text_is_read():
    assert search_terms(" " * MAX_TEXT_LENGTH + "invoice") == []


def test_parameter_text_has_names_and_descriptions_and_skips_what_is_malformed():
    properties = {"to": {"description": "Recipient"}, "cc": True, "bcc": {"description": 7}}
    assert parameter_text({"properties": properties}) == "to Recipient cc bcc"
    assert parameter_text({"properties": ["to"]}) == ""
