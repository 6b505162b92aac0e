import pytest

from tools.resources.datastore import records, rows
from tools.resources.datastore.records import put_records

pytestmark = pytest.mark.postgres

PUT, GET, FILTER = "datastore_put", "datastore_get", "datastore_filter"

WIDGETS = {
    "a": {"Name": "Blue widget", "price": 9, "since": "2024-03-15", "live": True},
    "b": {"Name": "ÉCRU gadget", "price": 120.5, "since": "2023-11-28", "live": False},
    "c": {"Name": "100% wool", "price": "n/a"},
    "d": {"Name": "Red widget", "0": {"it's": '"deep"'}},
}


@pytest.fixture
def keys(builder, prices, use):
    put_records(builder, prices, WIDGETS)
    return lambda **arguments: "".join(
        each["key"] for each in use(FILTER, resource="prices", **arguments)["records"]
    )


def test_a_record_is_put_merged_replaced_and_deleted(prices, use):
    def put(**arguments):
        use(PUT, resource="prices", key=7, **arguments)
        return use(GET, resource="prices", key="7")["record"]

    assert put(record={"firstName": "A\0", "n": [1]}) == {"key": "7", "firstName": "A\0", "n": [1]}
    assert put(record={"FIRSTNAME": "B", "n": None}, merge=True) == {"key": "7", "firstName": "B"}
    assert put(record={"key": "7", "n": 2}) == {"key": "7", "n": 2}
    assert use("datastore_delete", resource="prices", key=7) == {"deleted": True}
    assert use(GET, resource="prices", key=7) == {"record": None}


def test_a_record_without_a_key_gets_a_new_one(prices, use):
    made = {use(PUT, resource="prices", record={"n": 1})["record"]["key"] for _ in range(2)}
    assert len(made) == prices.records.count() == 2


def test_filters_compare_numbers_as_numbers_and_text_without_case(keys):
    for field, op, value, expected in [
        ("name", "eq", "écru GADGET", "b"),
        ("price", "eq", "9", "a"),
        ("price", "ne", 9, "bcd"),
        ("price", "gt", 10, "b"),
        ("price", "lte", 9, "a"),
        ("price", "eq", None, "d"),
        ("since", "lt", "2024-01-01", "b"),
        ("live", "eq", True, "a"),
        ("live", "eq", 1, ""),
        ("name", "contains", "%", "c"),
        ("name", "contains", 100, "c"),
        ("name", "eq", "' OR 1=1 --", ""),
        ("key", "in", ["D", "a", "z"], "ad"),
        ("0", "contains", "deep", "d"),
    ]:
        assert keys(where=[{"field": field, "op": op, "value": value}]) == expected, (field, op)


def test_records_are_searched_ordered_and_paged(keys, use):
    assert keys(search="WIDGET red") == "d"
    assert keys(search="_") == ""
    assert keys(order_by="price") == "abcd"
    assert keys(order_by="since", descending=True) == "abdc"
    page = use(FILTER, resource="prices", limit=2, offset=1)
    assert (len(page["records"]), page["total"], page["nextOffset"]) == (2, 4, 3)


def test_money_and_dates_are_compared_by_their_meaning(builder, prices, use, failure):
    fields = ["price", "day", "v", "mass", "odd", "pay"]
    cells = {
        "a": ["$5.00", "31/01/2024", "1.10", "12 kg", "call us", "$1"],
        "b": ["$120.00", "2024-02-01T10:00:00", "1.1", "5 kg", 3, "€2"],
        "c": ["1,500.00", "n/a", "2", None, "1,500", None],
    }
    put_records(builder, prices, {k: dict(zip(fields, v, strict=True)) for k, v in cells.items()})

    def ask(tool, *conditions, **arguments):
        where = [dict(zip(["field", "op", "value"], each, strict=True)) for each in conditions]
        return tool(FILTER, resource="prices", where=where, **arguments)

    def keys(*conditions, **arguments):
        return "".join(each["key"] for each in ask(use, *conditions, **arguments)["records"])

    assert keys(("price", "gte", 30)) == keys(("price", "gt", "$5")) == "bc"
    assert keys(order_by="price", descending=True) == "cba"
    assert keys(("price", "in", [1500, "5"])) == "ac"
    assert keys(("day", "lte", "1 Feb 2024")) == "ab"
    assert keys(("v", "eq", "1.10")) == keys(("mass", "gt", "6 kg")) == "a"
    assert keys(("odd", "gt", 1), ("key", "eq", "b")) == "b"
    for condition, told in [
        (("odd", "gt", 1), "“a” has “call us” in “odd”, which is text and cannot be compared"),
        (("odd", "eq", 1500), "can mean 1.5 or 1500"),
        (("price", "gt", "cheap"), "is a number and cannot be compared"),
        (("price", "gt", None), "is a number, a date or text"),
        (("day", "gt", "01/02/2024"), "can mean 2024-01-02 or 2024-02-01"),
        (("day", "gt", 2023), "is a date and cannot be compared"),
        (("mass", "gt", 6), "is not in the unit"),
        (("pay", "gt", 0), "cannot be compared with the values in $"),
    ]:
        assert told in ask(failure, condition), condition


def test_a_misspelt_field_is_an_error_that_lists_the_fields(keys, failure):
    where = [{"field": "cost", "value": 1}]
    assert "It has: key, Name, price" in failure(FILTER, resource="prices", where=where)


@pytest.mark.parametrize(
    ("limit", "value", "record", "message"),
    [
        ("MAX_RECORDS", 4, {}, "at most 4 records"),
        ("MAX_TOTAL_CHARACTERS", 400, {"name": "x" * 400}, "400 characters"),
        ("MAX_COLUMNS", 5, {"sixth": 1}, "at most 5 different fields"),
        ("MAX_RECORD_CHARACTERS", 16_000, {"name": "x" * 16_000}, "16,000 characters"),
        ("MAX_NAME_CHARACTERS", 100, {"x" * 101: 1}, "1 to 100 characters"),
    ],
)
def test_a_put_past_a_limit_changes_nothing(
    keys, failure, monkeypatch, limit, value, record, message
):
    monkeypatch.setattr(records if hasattr(records, limit) else rows, limit, value)
    assert message in failure(PUT, resource="prices", record=record)
    assert keys() == "abcd"
