import datetime
import io
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import openpyxl
import pytest
from django.db import connection
from django.utils import timezone

from core.errors import Refused
from tests.support import make
from tests.support.model_server import say
from tests.support.resources import import_file
from tools.resources import actions
from tools.resources.datastore import imports, records
from tools.resources.datastore.imports import (
    dismiss_import,
    export_records,
    import_next,
    sweep_leftovers,
)
from tools.resources.datastore.records import put_records, record_json
from tools.resources.models import RecordImport, Resource, StoredRecord

CLEAN = [
    {"key": "1", "id": 1, "name": "Café, large", "price": 1234.5, "since": "2024-03-15"},
    {"key": "2", "id": 2, "name": "Tea", "price": -3, "since": "2024-01-02"},
]


@pytest.fixture
def load(builder, prices):
    def load(content, name="prices.csv", **options):
        done = import_file(builder, prices, content, name, **options)
        load.notes = " ".join(done.notes)
        return [record_json(each) for each in prices.records.all()]

    return load


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_file_as_people_save_it_gives_the_same_records(load):
    for text in [
        'id,name,price,since\n1,"Café, large",1234.5,2024-03-15\n2,Tea,-3,2024-01-02\n',
        "Price list\nExported;1 May\n\nID; Name ;PRICE;Since;\r\n1;Café, large;1.234,5;15.03.2024;"
        "\r\n;;;;\r\n2;Tea;3-;02.01.2024;\r\nTotal;;1.231,5;;",
        "since\tprice\tname\tid\n3/15/24\t1,234.50\tCafe\u0301,\xa0large\t1\n1/2/24\t(3)\tTea\t2",
        "sep=|\nid|name|price|since\n1|Café, large|1.2345E+03|15 Mar 2024\n"
        "2|Tea|\u22123.0|Jan 2, 2024",
        "id;name;price;since\n1;Café, large;1\xa0234,5;15/03/2024\n2;Tea;-3;02/01/2024".encode(
            "utf-16"
        ),
    ]:
        assert load(text, replace_all=True) == CLEAN, text


def test_a_workbook_gives_the_same_records_from_its_one_table(load):
    rows = [
        [None, "Price list"],
        [],
        [None, "ID", "Name", "Price", "Since"],
        [None, 1.0, "Café, large", 1234.5, datetime.date(2024, 3, 15)],
        [None, 2, "Tea", "-3", "2024/01/02"],
    ]
    assert load(workbook(Notes=[["Read me"]], Prices=rows), "prices.XLSX") == CLEAN
    two = workbook(Old=[["id", "n"], [1, 1.234]], New=rows)
    with pytest.raises(Refused, match="Old, New"):
        load(two, "prices.xlsx")
    assert load(two, "prices.xlsx", sheet="old", replace_all=True)[0]["n"] == 1.234


def test_a_faulty_or_ambiguous_file_names_its_line_and_changes_nothing(load, prices):
    before = load("key,n\nkept,1")
    for text, message in [
        (
            "T\n\nid,d\n1,01/02/2024",
            "Line 4: “01/02/2024” in “d” can mean 2024-01-02 or 2024-02-01",
        ),
        ("id;n\n1;7\n2;1.234", "Line 3: “1.234” in “n” can mean 1.234 or 1234"),
        (
            "id,d\n1,31/01/2024\n2,01/31/2024",
            "Line 3: “01/31/2024” in “d” is in a different format",
        ),
        ('id,n\n1,"a\nb"\n1,c', "Line 4: the key “1” is also on line 2"),
        ("id,n\n1,a\n,b", "Line 3: the key column"),
        ("id,n\n1,a\n2,b\n3,c,d,e,f", "Line 4: “d” is in column 3, which has no name"),
        (",a,b,c\n0,x,y,z\n1,x,y,z", "Line 2: “0” is in column 1, which has no name"),
        ('id,n\n1,a\n2,"b\n3,c', "Line 3: The CSV cannot be read"),
        ("id,Name,name\n1,a,b", "Line 1: two columns are named “name”"),
        ("name,mass\n,Gewicht netto\na,1\nb,2", "Line 2 holds units or a second header"),
        (f"id,n\n1,a\n2,{'x' * 16_000}", "Line 3: A record has at most"),
        ("id,n\n", "no rows below the header"),
        ("", "is empty"),
    ]:
        with pytest.raises(Refused) as refusal:
            load(text, replace_all=True)
        assert message in str(refusal.value)
    assert [record_json(each) for each in prices.records.all()] == before


def test_an_option_or_the_rest_of_the_file_settles_a_spelling(load):
    text = "key;n;d\na;1.234;01/02/2024 2:30 PM"
    assert load(text, numbers="comma", dates="day") == [
        {"key": "a", "n": 1234, "d": "2024-02-01T14:30:00"}
    ]
    assert load("key;n;m\na;1.234;0.5", replace_all=True) == [{"key": "a", "n": 1.234, "m": 0.5}]
    assert load("key,v\na,1.10", as_text=True, replace_all=True) == [{"key": "a", "v": "1.10"}]


def test_identifiers_and_odd_cells_stay_text_with_a_note(load):
    first, second = load(
        "key,zip,card,ip,code,n,mass\n"
        "007,01234,1234567890123456789,10.100.200.250,12E3,5,3 kg\n"
        "8,90210,1,10.100.200.251,1E5,n/a,4 kg"
    )
    kept = ["007", "01234", "1234567890123456789", "10.100.200.250", "12E3", 5, "3 kg"]
    assert list(first.values()) == kept
    assert (second["zip"], second["n"]) == ("90210", "n/a")
    assert "Line 3: “n/a” in “n” is not a number" in load.notes
    assert "Line 2: “3 kg” in “mass” has a unit" in load.notes


def test_importing_again_updates_by_key_and_adds_no_copies(load):
    assert load("name,n\na,1\na,1") == load("name,n\na,1\na,1", replace_all=False)
    load("sku,n,note\nA,1,old", key_column="SKU", replace_all=True)
    assert load("sku,n\nA,", key_column="sku") == [{"key": "A", "sku": "A", "note": "old"}]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_exported_cells_stay_text_and_come_back_the_same(builder, prices, load, suffix):
    fields = {"=a": "=1+1", "b": "@SUM(A1)", "c": "007", "d": -2.5, "e": True}
    put_records(builder, prices, {"+k": fields})
    prices.refresh_from_db()
    with export_records(builder, prices, suffix) as file:
        content = file.read()
    if suffix == "csv":
        assert content == b"key,'=a,b,c,d,e\r\n'+k,'=1+1,'@SUM(A1),007,-2.5,True\r\n"
    else:
        sheet = openpyxl.load_workbook(io.BytesIO(content)).active
        assert "".join(cell.data_type for row in sheet for cell in row) == "s" * 10 + "nb"
    assert load(content, f"prices.{suffix}", replace_all=True) == [{"key": "+k", **fields}]


def test_money_is_a_number_and_a_version_is_text_and_units_are_left_out(load):
    first, second = load(
        "key,price,version,part,mixed,cost,mass\n,,,,,[EUR],kg\n"
        'a,$5.00,1.10,1.9,$5,1.10,3\nb,"($1,200)",1.1,1.10,5 €,2.50,4'
    )
    assert list(first.values()) == ["a", 5, "1.10", "1.9", "$5", 1.1, 3]
    assert list(second.values()) == ["b", -1200, "1.1", "1.10", "5 €", 2.5, 4]
    assert "Line 2 holds units, and was left out" in load.notes
    assert "“5 €” in “mixed” is not in $" in load.notes


def test_a_workbooks_cells_are_imported_as_shown_and_a_formula_needs_its_value(load):
    book = openpyxl.Workbook()
    book.active.append(["key", "zip", "rate"])
    book.active.append(["a", 1067, 0.075])
    book.active["B2"].number_format, book.active["C2"].number_format = "00000", "0.0%"
    book.save(file := io.BytesIO())
    assert load(file.getvalue(), "a.xlsx") == [{"key": "a", "zip": "01067", "rate": "7.5%"}]
    with pytest.raises(Refused, match="Line 2: the formula =1"):
        load(workbook(A=[["key", "n"], ["a", "=1+1"]]), "a.xlsx")


def test_the_person_picks_an_encoding_and_whether_keyless_rows_add_or_replace(load):
    name = "Иванов"
    old, new = (f"name,price\n{name},{price}".encode("cp1251") for price in (1, 2))
    with pytest.raises(Refused, match="encoding"):
        load(old)
    assert load(old, encoding="windows-1251")[0]["name"] == name
    with pytest.raises(Refused, match="Choose whether to add"):
        load(new, encoding="windows-1251")
    assert [each["price"] for each in load(new, encoding="windows-1251", replace_all=True)] == [2]


def test_an_import_past_a_limit_changes_nothing(load, prices, monkeypatch):
    before = load("id\n1")
    monkeypatch.setattr(imports, "STORED_AT_ONCE", 1)
    monkeypatch.setattr(records, "MAX_RECORDS", 2)
    with pytest.raises(Refused, match="at most 2 records"):
        load("id\n2\n3")
    with pytest.raises(Refused, match="2 rows"):
        load("id\n1\n2\n3")
    monkeypatch.setattr(imports, "MAX_IMPORT_BYTES", 1)
    with pytest.raises(Refused, match="may have 0 MB"):
        load("id\n1")
    assert held(prices) == before


def held(datastore):
    found = [record_json(each) for each in datastore.records.all()]
    datastore.refresh_from_db()
    assert datastore.record_count == len(found)
    return found


@pytest.fixture
def after_first_row(monkeypatch):
    """Makes every import a background one, of a row a batch, and acts before its second."""
    monkeypatch.setattr(imports, "AT_ONCE_BYTES", 0)
    monkeypatch.setattr(imports, "STORED_AT_ONCE", 1)
    batches = imports._Import._batches

    def arrange(act):
        def interrupted(self):
            for batch in batches(self):
                if self.job.stored_count == 1:
                    monkeypatch.setattr(imports._Import, "_batches", batches)
                    act()
                yield batch

        monkeypatch.setattr(imports._Import, "_batches", interrupted)

    return arrange


@pytest.mark.postgres
@pytest.mark.parametrize("replace_all", [True, False])
def test_an_import_whose_worker_dies_loses_nothing_and_goes_on(
    builder, prices, after_first_row, replace_all
):
    def die():
        raise SystemExit

    old = put_records(builder, prices, {"old": {"n": 0}})
    new = [{"key": "a", "n": 1}, {"key": "b", "n": 2}]
    import_file(builder, prices, "key,n\na,1\nb,2", replace_all=replace_all)
    after_first_row(die)
    with pytest.raises(SystemExit):
        import_next()
    assert held(prices) == (old if replace_all else old + new[:1])
    assert not import_next()
    RecordImport.objects.update(lease_ends_at=timezone.now())
    assert import_next()
    while sweep_leftovers():
        pass
    assert held(prices) == (new if replace_all else old + new)
    assert StoredRecord.objects.count() == prices.record_count


@pytest.mark.postgres
def test_a_large_datastore_is_deleted_in_batches_and_never_seen_in_part(
    builder, prices, monkeypatch
):
    put_records(builder, prices, {key: {} for key in "abcde"})
    seen, depth = [], len(connection.atomic_blocks)

    def pause(_):
        assert len(connection.atomic_blocks) == depth
        seen.append((StoredRecord.objects.count(), prices.records.count()))

    monkeypatch.setattr(actions, "DELETED_AT_ONCE", 2)
    monkeypatch.setattr(actions, "time", SimpleNamespace(sleep=pause))
    actions.delete_resource(builder, prices)
    assert seen == [(3, 0), (1, 0), (0, 0)] and not Resource.objects.exists()


@pytest.mark.postgres
def test_a_cancelled_import_leaves_the_records_as_they_were(builder, prices, after_first_row):
    old = put_records(builder, prices, {"old": {"n": 0}})
    job = import_file(builder, prices, "key,n\na,1\nb,2", replace_all=True)
    with pytest.raises(Refused, match="Another import"):
        import_file(builder, prices, "key\nc")
    after_first_row(lambda: dismiss_import(builder, prices, job.pk))
    import_next()
    while sweep_leftovers():
        pass
    assert held(prices) == old and StoredRecord.objects.count() == 1


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_chats_and_puts_go_on_during_an_import_and_what_is_put_is_kept(
    builder, prices, model, after_first_row, monkeypatch
):
    monkeypatch.setattr(imports, "send_after_commit", lambda task: None)
    agent, outputs = make.agent(builder), []
    model.script(say("Still here."))

    def meanwhile():
        outputs.append(make.chat(builder, agent).output)
        put_records(builder, prices, {"1": {"note": "kept"}})
        connection.close()

    import_file(builder, prices, "key,name\n1,Tea\n2,Rum")
    with ThreadPoolExecutor(1) as thread:
        after_first_row(lambda: thread.submit(meanwhile).result())
        import_next()
    assert held(prices) == [
        {"key": "1", "name": "Tea", "note": "kept"},
        {"key": "2", "name": "Rum"},
    ]
    assert outputs == ["Still here."]
