from hypothesis import given, settings
from hypothesis import strategies as st

from triggers.chat_apps.markdown import split_message

PIECES = ["word", " ", "\n", "\n\n", "x" * 70, "&amp;", "<https://a.example|a b>"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join))
def test_parts_fit_lose_nothing_and_keep_links_and_escapes_whole(text):
    parts = split_message(text, 60)
    assert "".join("".join(parts).split()) == "".join(text.split())
    for part in parts:
        assert len(part) <= 60
        assert (part.count("<"), part.count("&")) == (part.count(">"), part.count("&amp;"))


def test_code_block_that_is_cut_is_closed_and_opened_again():
    lines = [f"line {number}" for number in range(30)]
    parts = split_message("\n".join(["```", *lines, "```"]), 60)
    assert {(part[:4], part[-4:]) for part in parts} == {("```\n", "\n```")}
    assert [line for part in parts for line in part.split("\n")[1:-1]] == lines
