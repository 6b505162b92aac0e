"""Which passages are an answer's sources, and how long a citation opens."""

import pytest

from runs.sources import describe_sources
from tests.support import make
from tests.support.model_server import call, say
from tools.resources.files import save_file
from tools.resources.models import Passage
from tools.resources.tasks import index_documents

POLICIES = b"""# Leave
Parental leave lasts twenty weeks.
# Sickness
Sick leave needs a note after 3 days.
# Insurance
Dental insurance covers two visits a year."""


@pytest.fixture
def sources_of(builder, handbook, model, signed_in):
    save_file(builder, handbook, "handbook.md", POLICIES)
    index_documents()

    def sources_of(answer):
        model.script(call("knowledge-base_search", {"query": "pet insurance leave"}), say(answer))
        run = make.chat(builder, make.agent(builder, handbook))
        assert len(run.calls().get().result.value["passages"]) == 3
        page = signed_in(builder).get(f"/chat/{run.conversation_id}/").text
        shown = [
            e.heading
            for e in Passage.objects.all()
            if f'hx-get="/resources/passages/{e.pk}' in page
        ]
        assert {each["section"] for each in describe_sources([run])[run.pk]} == set(shown)
        return shown

    return sources_of


@pytest.mark.parametrize(
    ("answer", "used"),
    [
        ("The handbook does not cover pet insurance or leave for pets.", []),
        (
            "You get twenty weeks. If you are ill, see a doctor within 3 days.",
            ["Leave", "Sickness"],
        ),
    ],
)
def test_sources_are_the_passages_whose_words_the_answer_repeats(sources_of, answer, used):
    assert sources_of(answer) == used


def test_sources_are_the_passages_that_the_answer_links_to(sources_of):
    link = f"/resources/passages/{Passage.objects.get(heading='Insurance').pk}/"
    assert sources_of(f"Only [teeth]({link}), not twenty weeks.") == ["Insurance"]


@pytest.mark.postgres
def test_an_unchanged_passage_keeps_its_citation_when_a_line_is_edited(builder, handbook):
    text = " ".join(f"Rule {number} holds for everyone here." for number in range(200))
    save_file(builder, handbook, "rules.txt", text.encode())
    index_documents()
    before = dict(Passage.objects.values_list("pk", "text"))
    edited = text.replace("Rule 3 holds", "Rule 3, which is " + "much " * 40 + "longer now, holds")
    save_file(builder, handbook, "rules.txt", edited.encode())
    after = dict(Passage.objects.values_list("pk", "text"))
    assert [after.get(pk) for pk in before] == [None, *list(before.values())[1:]]
    assert " ".join(after.values()) == edited
