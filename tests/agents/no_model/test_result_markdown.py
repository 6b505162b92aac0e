import html
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agents.no_model.result_markdown import result_as_markdown

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MARKUP = ["![a](http://x.test)", "<b>", "&amp;", "```", "**", "1.", "---", "~~", "a", "\n"]
marked_up = st.lists(st.sampled_from([*MARKUP, *" _*|\\#+-=>`"]), max_size=8).map("".join)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (
            {"deals": [{"id": 1, "amount_usd": 50}, {"id": 2, "won": True, "tags": ["a", "b"]}]},
            "| ID | Amount USD | Won | Tags |\n| --- | --- | --- | --- |\n"
            "| 1 | 50 |  |  |\n| 2 |  | Yes | a, b |",
        ),
        ({"lead": {"company": "A&B", "count": 0}}, "- **Company**: A&B\n- **Count**: 0"),
        (
            {"account": "West", "stages": [{"stage": "won"}]},
            "- **Account**: West\n\n**Stages**\n\n| Stage |\n| --- |\n| won |",
        ),
        (["a.csv", "snake_case"], "- a.csv\n- snake_case"),
        ({"deals": []}, "Nothing to show."),
        ({"stdout": "1\n2\n", "result": 3}, "- **Result**: 3\n\n**Stdout**\n\n```\n1\n2\n```"),
        ([{"a": {"b": 1}}], '```\n[\n  {\n    "a": {\n      "b": 1\n    }\n  }\n]\n```'),
    ],
)
def test_records_become_a_table_and_an_object_a_list(value, expected):
    assert result_as_markdown(json.dumps(value)) == expected


def test_a_long_table_says_how_many_rows_there_are():
    shown = result_as_markdown(json.dumps([{"n": n} for n in range(1200)]))
    assert shown.endswith("| 49 |\n\nThese are the first 50 of 1,200.")


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(marked_up.filter(str.strip))
def test_what_a_tool_wrote_stays_text(text):
    for result, tags in (
        (text, {"p", "pre", "code"}),
        (json.dumps([text, text]), {"ul", "li", "pre", "code"}),
        (json.dumps([{text: text}]), {"table", "thead", "tbody", "tr", "th", "td"}),
    ):
        page = MARKDOWN.render(result_as_markdown(result))
        assert set(re.findall(r"<(\w+)", page)) <= tags
        if "\n" not in text or result is text:
            shown = html.unescape(re.sub(r"<[^>]+>", " ", page))
            assert " ".join(text.split()) in " ".join(shown.split())
