import numpy as np
import pytest

from tools.discovery.ranking.documents import Document
from tools.discovery.ranking.index import Index, Query
from tools.discovery.ranking.vectors import MAX_PROMOTED, MAX_TRACE_LENGTH, add_to_trace, normalize

AXES = np.eye(32, dtype=np.float32)
IDS = [f"tool{number}" for number in range(20)]
REQUEST = normalize(0.6 * AXES[0] + 0.3 * AXES[1] + 0.7 * AXES[31])


@pytest.fixture
def index():
    return Index([Document(id_, id_) for id_ in IDS], dict(zip(IDS, AXES, strict=False)))


def ranking(index, vector, **options):
    return [match.id for match in index.search(Query({}, vector), **options)]


def repeated(request, times, trace=None):
    for _ in range(times):
        trace = add_to_trace(trace, request)
    return trace


def test_a_tool_that_served_a_request_ranks_higher_for_a_like_one_until_a_reset(index):
    like_it = normalize(REQUEST + 0.3 * AXES[30])
    index.set_traces({"tool1": [add_to_trace(None, REQUEST)], "deleted": [REQUEST]})
    assert ranking(index, like_it)[:2] == ["tool1", "tool0"]
    index.set_traces({})
    assert ranking(index, like_it)[:2] == ["tool0", "tool1"]


def test_updating_some_traces_ranks_as_setting_all_of_them_does(index):
    final = {"tool1": [REQUEST], "tool2": [AXES[30]], "tool3": [repeated(REQUEST, 3)]}
    index.set_traces(final)
    expected = index.search(Query({}, REQUEST))
    index.set_traces({"tool1": final["tool1"], "tool2": [repeated(REQUEST, 5)]})
    index.update_traces({"tool2": final["tool2"], "tool3": final["tool3"]})
    assert index.search(Query({}, REQUEST)) == expected


def test_a_trace_is_bounded_and_old_requests_fade_from_it():
    trace = repeated(AXES[1], 30, repeated(AXES[0], 1000))
    assert np.linalg.norm(trace) == pytest.approx(MAX_TRACE_LENGTH)
    assert normalize(trace) @ AXES[1] > 0.99


def test_using_a_tool_for_other_things_never_lowers_it(index):
    before = index.search(Query({}, REQUEST))
    index.set_traces({"tool0": [repeated(-REQUEST, 1000)]})
    assert index.search(Query({}, REQUEST)) == before


def test_using_every_rival_leaves_the_best_tool_among_the_first_five(index):
    index.set_traces({id_: [repeated(REQUEST, 100)] for id_ in IDS[1:]})
    assert ranking(index, REQUEST).index("tool0") == MAX_PROMOTED < 5


def test_tools_that_are_not_allowed_use_up_no_promotion(index):
    traces = {id_: [repeated(REQUEST, 10)] for id_ in IDS[2:]}
    index.set_traces(traces | {"tool1": [add_to_trace(None, REQUEST)]})
    assert ranking(index, REQUEST, allowed=IDS[:2]) == ["tool1", "tool0"]
