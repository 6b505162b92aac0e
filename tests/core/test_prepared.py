from datetime import UTC

import pytest
from django.apps import apps
from django.db import connection
from django.db.models import F
from django.utils import timezone

from accounts.models import Level, Member
from accounts.sharing import share, unshare
from connections.models import Server
from core.db.prepared import (
    _insert_sql,
    insert_row,
    prepared,
    prepared_count,
    prepared_exists,
    prepared_update,
)
from runs.models import Run

pytestmark = pytest.mark.postgres


def usable(member, name):
    return Server.objects.restrict(member).filter(name=name).select_related("owner__user")


def test_a_prepared_query_gives_what_its_queryset_gives_now(builder, teammate, outsider):
    quick = prepared(usable)
    server = Server.objects.create(
        organization=builder.organization, owner=builder, name="100% CRM", command=["crm"]
    )

    def users():
        return [each for each in (builder, teammate, outsider) if quick(each, server.name)]

    assert users() == [builder]
    share(builder, server, teammate, Level.RUN)
    assert users() == [builder, teammate]
    unshare(builder, server, teammate)
    assert users() == [builder]
    assert quick(builder, "Other") == []
    [row], [expected] = quick(builder, server.name), usable(builder, server.name)
    for field in Server._meta.fields:
        assert field.value_from_object(row) == field.value_from_object(expected)
    assert row.owner.user.email == builder.email


def test_a_prepared_query_loads_rows_as_django_does(builder):
    def with_relations(pk):
        return Member.objects.select_related("user", "organization").filter(pk=pk)

    def state(row):
        return vars(row) | {"_state": vars(row._state)}

    [ours], djangos = prepared(with_relations)(builder.pk), with_relations(builder.pk).get()
    assert (state(ours), state(ours.user)) == (state(djangos), state(djangos.user))


def test_a_prepared_query_cannot_keep_a_time_or_a_role(builder):
    with pytest.raises(TypeError):
        prepared(lambda: Server.objects.filter(created_at__lt=timezone.now()))()
    with pytest.raises(AttributeError):
        prepared(lambda member: Server.objects.all() if member.is_admin else None)(builder)


def test_a_prepared_query_follows_each_list_and_level_that_it_is_given(builder, teammate):
    @prepared
    def among(member, level, ids):
        return Server.objects.restrict(member, level).filter(pk__in=ids)

    crm, docs, wiki = (
        Server.objects.create(organization=builder.organization, owner=builder, name=name)
        for name in ("CRM", "Docs", "Wiki")
    )
    share(builder, crm, teammate, Level.RUN)
    assert among(builder, Level.RUN, [docs.pk]) == [docs]
    assert among(builder, Level.RUN, [crm.pk, wiki.pk]) == [crm, wiki]
    assert among(builder, Level.RUN, [docs.pk, crm.pk]) == [crm, docs]
    assert among(teammate, Level.RUN, [docs.pk, crm.pk]) == [crm]
    assert among(teammate, Level.MANAGE, [docs.pk, crm.pk]) == []


def test_a_prepared_update_changes_only_the_rows_that_match_now(builder):
    rename = prepared_update(lambda old, new: (Server.objects.filter(name=old), {"name": new}))
    for name in ("CRM", "Docs"):
        Server.objects.create(organization=builder.organization, owner=builder, name=name)
    assert [rename("CRM", "100% Sales"), rename("CRM", "Other")] == [1, 0]
    assert [server.name for server in Server.objects.all()] == ["100% Sales", "Docs"]


def test_a_prepared_condition_reads_the_outer_row_also_in_a_subquery_of_its_own_table(builder):
    has_namesake = prepared_exists(
        lambda pk, name: Server.objects.filter(name=name).exclude(pk=pk).filter(slug__contains="r")
    )
    first, _, second = (
        Server.objects.create(organization=builder.organization, owner=builder, name=name)
        for name in ("CRM", "Tracker", "CRM")
    )
    twins = Server.objects.filter(has_namesake(pk=F("pk"), name=F("name")))
    assert set(twins) == set(Server.objects.filter(pk__in=twins)) == {first, second}
    assert Server.objects.filter(has_namesake(name=F("name"), pk=first.pk), name="CRM").count() == 2
    second.delete()
    assert not twins.all()


def test_a_prepared_row_is_in_every_way_the_one_that_django_would_make(builder):
    """It fails if Django's compiler, or the way in which it fills a model, changes."""

    def rows(member):
        return Run.objects.filter(run_as=member.pk).select_related("run_as__user", "conversation")

    def state(row):
        related = {name: each and state(each) for name, each in row._state.fields_cache.items()}
        return type(row), vars(row) | {"_state": vars(row._state) | {"fields_cache": related}}

    fields = {"organization": builder.organization, "run_as": builder, "input": {"é": [1.5, None]}}
    insert_row(inserted := Run(**fields))
    assert state(*prepared(rows)(builder)) == state(*rows(builder))
    partly = prepared(lambda member: Run.objects.filter(run_as=member.pk).only("title"))
    assert state(*partly(builder)) == state(Run.objects.only("title").get())
    saved = Run.objects.create(**fields)
    ours, djangos = (Run.objects.filter(pk=each.pk).values().get() for each in (inserted, saved))
    assert {name for name in ours if ours[name] != djangos[name]} <= {"id", "created_at"}


@pytest.mark.parametrize("returns", [True, False], ids=["with RETURNING", "old SQLite"])
def test_a_prepared_count_gives_the_next_number(builder, monkeypatch, returns):
    run = Run.objects.create(organization=builder.organization, run_as=builder)
    monkeypatch.setattr(connection.features, "can_return_columns_from_insert", returns)
    count = prepared_count(Run, "event_count")
    assert [count(run), count(run), Run.objects.get().event_count] == [1, 2, 2]


def test_a_prepared_write_passes_on_unchanged_only_what_django_would(db):
    seen = set()
    for model in apps.get_models():
        for field, as_is in _insert_sql(model)[1]:
            for value in (each for each in (None, "", " É% ", True, False) if type(each) in as_is):
                row = model(**{field.attname: value})
                for is_new in (True, False):
                    assert field.get_db_prep_save(field.pre_save(row, is_new), connection) is value
                seen.add(type(value))
    assert seen == {type(None), str, bool}


def test_a_prepared_read_keeps_no_stale_value_and_shares_none_that_can_change(builder):
    read = prepared(lambda pk: Run.objects.filter(pk=pk).select_related("run_as"))
    run = Run.objects.create(organization=builder.organization, run_as=builder, input={"to": []})
    with timezone.override("Asia/Tokyo"):
        [first] = read(run.pk)
    first.input["to"].append("changed")
    Member.objects.filter(pk=builder.pk).update(is_active=False)
    [second] = read(run.pk)
    assert (first.run_as.is_active, second.run_as.is_active) == (True, False)
    assert second.input == {"to": []}
    assert (second.created_at, second.created_at.tzinfo) == (run.created_at, UTC)
