import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from triggers.chat_apps.posts import escape_markdown
from triggers.slack.mrkdwn import from_mrkdwn, to_mrkdwn

PIECES = [
    *("<", ">", "!channel", "@here", "@U0BOT", "|", "[", "](", ")", "https://a.example/", "&lt;"),
    *("`", "```", "\n", "\n\n", "> ", "- ", "# ", "*", "**", " ", "\\", "!", "|-|", "&#60;"),
]


@pytest.mark.parametrize(
    ("markdown", "mrkdwn"),
    [
        ("**bold** *slanted* ~~gone~~ `a<b`", "*bold* _slanted_ ~gone~ `a&lt;b`"),
        ("# A **big** title\ntext", "*A big title*\n\ntext"),
        ("[Deal](https://a.example/?x=1&y=|)", "<https://a.example/?x=1&amp;y=%7C|Deal>"),
        ("![Chart](https://a.example/c.png)", "<https://a.example/c.png|Chart>"),
        ("- one\n  - two\n\n3. three", "• one\n    • two\n\n3. three"),
        ("> said\n> twice", "> said\n> twice"),
        ("```python\nif a < b:\n  pass\n```", "```\nif a &lt; b:\n  pass\n```"),
        ("- run\n  ```\n  ls\n  ```", "• run\n```\nls\n```"),
        ("| Deal | € |\n|-|-|\n| West | 10 |", "```\nDeal  €\n----  --\nWest  10\n```"),
        ("<!channel> <@U0BOT> [all](!everyone)", "&lt;!channel&gt; &lt;@U0BOT&gt; all"),
        ("@here, mail a@b.example", "@\u2060here, mail a@b.example"),
        (escape_markdown("[x](https://a.example) <b>"), "[x](https://a.example) &lt;b&gt;"),
    ],
)
def test_markdown_becomes_slacks_markup(markdown, mrkdwn):
    assert to_mrkdwn(markdown) == mrkdwn


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=15).map("".join))
def test_no_text_can_mention_anyone(markdown):
    assert not re.search(r"<(?!https://)|@here", to_mrkdwn(markdown).replace("example/@here", ""))


def test_deep_nesting_still_gives_text():
    assert "deep" in to_mrkdwn("*" * 5000 + "deep" + "*" * 5000)


def test_message_reaches_the_agent_as_it_was_typed():
    sent = "<mailto:a@b.example|a@b.example> <https://b.example> <#C1|sales> <@U1> &amp;lt; &gt;"
    assert from_mrkdwn(sent) == "a@b.example https://b.example #sales @U1 &lt; >"
