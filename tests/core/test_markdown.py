import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.web import markdown
from core.web.markdown import MarkdownStream, Rendered, render_markdown


def elements(html):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        '<img src="x" onerror="alert(1)">',
        '<form hx-post="/x" hx-trigger="load"></form>',
        "[x](javascript:alert(1))",
        "[x](JaVa&#x73;cript:alert(1))",
        "[x](data:text/html,hello)",
        "![x](data:image/png;base64,AAAA)",
        "<vbscript:x>",
        "[x](tel:123)",
    ],
)
def test_hostile_text_makes_no_active_element(text):
    for tag, attributes in elements(render_markdown(text)):
        assert tag in ("p", "a")
        assert attributes.keys() <= {"rel", "target"}


def test_an_image_becomes_a_link_that_loads_nothing():
    [_, link] = elements(render_markdown('![a "chart"](https://example.com/a.png?q=1)'))
    href, rel = "https://example.com/a.png?q=1", "noopener noreferrer nofollow"
    assert link == ("a", {"href": href, "target": "_blank", "rel": rel})


def test_a_table_is_aligned_without_a_style_attribute():
    assert '<td class="right">1</td>' in render_markdown("| a |\n|--:|\n| 1 |")


def test_a_reference_does_not_multiply_a_long_address():
    text = f"[a]: https://example.com/{'x' * 2000}\n\n" + "[a] " * 500
    assert len(render_markdown(text)) < 2 * len(text)


def test_text_past_the_limit_is_shown_as_it_stands(monkeypatch):
    monkeypatch.setattr(markdown, "MAX_MARKDOWN_CHARACTERS", 5)
    assert render_markdown("**<b>**") == "<pre>**&lt;b&gt;**</pre>"


LINES = [
    "",
    "",
    "word *and* more",
    "# Head",
    "- item",
    "  within",
    "1. one",
    "2. two",
    "```",
    "> q",
]
LINES += ["| a | b |\n|---|---|", "| 1 | 2 |", "---", "    code"]


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(LINES), min_size=2), st.sampled_from(["\n", "\r\n"]), st.integers(1, 9)
)
def test_streaming_in_pieces_gives_what_the_whole_text_gives(lines, line_end, step):
    text, stream, settled, opened = line_end.join(lines), MarkdownStream(), "", ""
    for end in range(step, len(text) + step, step):
        update = stream.update(text[:end])
        if isinstance(update, Rendered):
            settled, opened = settled + update.settled, update.open
        else:
            at = re.search(r"(</\w+>\n)+\Z", opened).start()
            opened = opened[:at] + update.text + opened[at:]
    without_spaces = re.compile(r"\s").sub
    assert without_spaces("", settled + opened) == without_spaces("", render_markdown(text))


def test_plain_words_are_appended_with_their_spaces_and_any_mark_is_rendered():
    stream = MarkdownStream()
    stream.update("- One ")
    assert stream.update("- One two, three").text == " two, three"
    assert "<em>four</em>" in stream.update("- One two, three *four*").open


@pytest.mark.parametrize(
    "text", ["A short paragraph.\n\n" * 2000, "```\n" + "a line of a program\n" * 2000], ids=len
)
def test_streaming_sends_a_long_text_only_a_few_times_over(text):
    stream = MarkdownStream()
    updates = [stream.update(text[:end]) for end in range(200, len(text), 200)]
    sent = sum(len(u.settled + u.open) if isinstance(u, Rendered) else len(u.text) for u in updates)
    assert len(text) * 0.9 < sent < len(text) * 8
