import random

import pytest
from lxml import html

from approvals.text_diff import MAX_DIFF_CHARACTERS, render_diff


def marked(before, after, *tags):
    pre = html.fragments_fromstring(render_diff(before, after))[0]
    return [each.text_content() for each in pre if each.tag in tags]


def test_only_the_changed_words_of_a_reworded_line_are_marked():
    texts = (
        "One.\nSend mail to the team today.\nThree.",
        "One.\nSend mail to the world today.\nThree.",
    )
    assert (marked(*texts, "del"), marked(*texts, "ins")) == (["team "], ["world "])


def test_markup_stays_text_and_invisible_characters_are_spelled_out():
    shown = render_diff("Reads a file.", "Reads a file.\u202e\U000e0041<script>\ud800")
    assert "U+202E U+E0041" in shown and "U+D800" in shown and "&lt;script&gt;" in shown


@pytest.mark.parametrize("separator", [" ", "\n"])
def test_a_small_change_in_a_long_text_is_found_and_the_rest_is_folded(separator):
    words = [f"w{number % 700}" for number in range(3_000)]
    texts = separator.join(words), separator.join([*words[:1_500], "planted", *words[1_500:]])
    assert marked(*texts, "ins", "del") == [f"planted{separator}"]
    assert len(render_diff(*texts)) < 2_000


def test_a_difference_that_is_cut_says_so_and_still_shows_the_new_text():
    shown = render_diff("old " * 100_000, "new " * 100_000)
    assert "too long to show whole" in shown and "<ins>new" in shown
    assert len(shown) < MAX_DIFF_CHARACTERS + 1_000


@pytest.mark.parametrize("size", [8, 200])
def test_both_texts_can_be_read_back_from_the_marks(size):
    chance = random.Random(size)
    for _ in range(20):
        texts = ["x" + "".join(chance.choices(["a ", "b", ".", "\n"], k=size)) for _ in range(2)]
        assert "".join(marked(*texts, "span", "del")) == f"{texts[0]}\n"
        assert "".join(marked(*texts, "span", "ins")) == f"{texts[1]}\n"
