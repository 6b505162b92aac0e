import pytest

from tests.support import make
from tools.calls.results import Result
from tools.calls.summaries import summarize
from tools.models import ToolCall


@pytest.mark.parametrize(
    ("block", "told"),
    [
        ({"type": "image", "data": [1, 2], "mimeType": "image/png"}, "could not be decoded"),
        ({"type": "image", "data": "AAAA", "mimeType": 7}, 'Saved as artifact "crm_chart"'),
        ({"type": "resource", "resource": "notes", "uri": "crm:notes"}, "crm:notes"),
    ],
)
def test_a_result_with_a_malformed_part_still_has_a_summary(builder, block, told):
    record = ToolCall.objects.create(
        organization=builder.organization, member=builder, name="crm_chart"
    )
    assert told in summarize(make.context(builder), record, Result({"content": [block]}))
