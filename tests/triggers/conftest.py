import pytest
from django.core.cache import cache
from django.core.files.storage import default_storage
from django.db import connection

from tests.support import make, triggers, workflows
from tests.support.issuer import running_issuer


@pytest.fixture(autouse=True)
def empty_cache():
    cache.clear()


@pytest.fixture
def account(builder, crm):
    return make.connection(builder, crm)


@pytest.fixture
def new_lead(builder, account):
    inputs, output = triggers.COMPANY, "{{ steps.lead }}"
    return workflows.workflow(builder, triggers.LEAD, inputs=inputs, output=output)


@pytest.fixture
def hook(builder, new_lead):
    return triggers.trigger(builder, "webhook", new_lead, slug="website-form")


@pytest.fixture
def issuer():
    with running_issuer() as running:
        yield running


@pytest.fixture
def saves(builder, monkeypatch):
    """Each file that goes to the storage: its path, and whether a transaction was open."""
    files, save, outside = {}, default_storage.save, len(connection.atomic_blocks)

    def note(name, *arguments, **options):
        files[name] = len(connection.atomic_blocks) > outside
        return save(name, *arguments, **options)

    monkeypatch.setattr(default_storage, "save", note)
    return files
