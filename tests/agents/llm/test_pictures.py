import pytest

from agents.llm.context_window import PICTURE_BYTES, PICTURES_LEFT_OUT, fit_history, history_size
from agents.llm.messages import (
    CallResult,
    Picture,
    PicturesRefused,
    Reply,
    RequestedCall,
    UserMessage,
)
from tests.support.model_server import fail, say

PHOTO = Picture("photo.jpg", "image/jpeg", b"\xff\xd8\xff photo \xfb\xff")
SCREEN = Picture("screen.png", "image/png", b"\x89PNG screen")
ASKED = UserMessage("What is this?", pictures=(PHOTO,))


def test_each_provider_gets_the_pictures_of_a_message_and_of_a_result(model):
    called = RequestedCall("call_1", "crm_whoami", {})
    model.server.script(say("A fish."))
    model.reply(ASKED, Reply("", (called,)), CallResult(called, "Taken.", pictures=(SCREEN,)))
    [request] = model.server.requests
    assert request.images == [(each.media_type, each.content) for each in (PHOTO, SCREEN)]
    assert "photo.jpg" in request.user_messages[0]
    assert "Taken." in request.tool_results[0]


@pytest.mark.parametrize(
    "status, message, is_lasting",
    [
        (400, "Invalid content type. image_url is only supported by certain models.", True),
        (400, "messages[1]: unknown variant `image_url`, expected `text`", True),
        (400, "some-model is not a multimodal model", True),
        (400, "Model does not support images. Please use a model that does.", True),
        (404, "No endpoints found that support image input", True),
        (500, "image input is not supported - hint: you may need to provide the mmproj", True),
        (400, "Could not process image", False),
        (400, "This image format is not supported.", False),
    ],
)
def test_a_refusal_of_pictures_is_recognized(compatible, status, message, is_lasting):
    compatible.server.script(fail(status, message))
    with pytest.raises(PicturesRefused) as refusal:
        compatible.reply(ASKED)
    assert refusal.value.is_lasting == is_lasting


def test_ollama_is_asked_whether_its_model_sees(models, server):
    server.sees = False
    with pytest.raises(PicturesRefused, match="cannot see"):
        models["ollama"].reply(ASKED)
    assert server.requests == []


def test_old_pictures_go_first_and_the_latest_are_never_dropped_unsaid():
    history, room = [ASKED, Reply("A fish."), ASKED], 2 * PICTURE_BYTES
    fitted = fit_history(history, room)
    assert fitted == [UserMessage(ASKED.text + PICTURES_LEFT_OUT), *history[1:]]
    assert PICTURE_BYTES < history_size(fitted) <= room
    with pytest.raises(PicturesRefused, match="do not fit"):
        fit_history(history, PICTURE_BYTES)
