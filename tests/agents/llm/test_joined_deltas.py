import json

import pytest

from agents.llm.joined_deltas import join_deltas


def chat(text, finish_reason=None, **delta):
    choice = {"index": 0, "delta": {"content": text, **delta}, "finish_reason": finish_reason}
    return {"id": "1", "choices": [choice]}


def anthropic(text, index=0):
    delta = {"type": "text_delta", "text": text}
    return {"type": "content_block_delta", "index": index, "delta": delta}


def responses(text, item="a"):
    return {"type": "response.output_text.delta", "item_id": item, "delta": text}


def wire(*events):
    return "".join(f"event: name\ndata: {json.dumps(each)}\n\n" for each in events).encode()


@pytest.mark.parametrize("delta", [chat, anthropic, responses])
def test_words_that_arrive_together_become_one_event_wherever_the_bytes_are_cut(delta):
    arrived = wire(delta("Één"), delta(' "two"'), delta("\n\n3"))
    assert join_deltas(arrived) == (wire(delta('Één "two"\n\n3')), True)
    for cut in range(len(arrived)):
        passed = join_deltas(arrived[:cut])[0] + join_deltas(arrived[cut:])[0]
        assert join_deltas(passed)[0] == wire(delta('Één "two"\n\n3'))


@pytest.mark.parametrize(
    "events",
    [
        [chat("a"), chat("<think>"), chat("b")],
        [chat("a"), chat("b", "length")],
        [chat("a"), chat("b", reasoning_content="why")],
        [chat("a"), chat("b") | {"usage": {"total_tokens": 3}}],
        [anthropic("a"), anthropic("b", index=1)],
        [responses("a"), responses("b", item="other")],
        [chat("a"), "[DONE]", None, {"choices": 3}],
    ],
)
def test_whatever_is_more_than_the_next_words_passes_untouched(events):
    assert join_deltas(wire(*events))[0] == wire(*events)
