import asyncio
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django import db

from accounts.models import Level
from accounts.sharing import share
from connections.client import InsufficientScope, UpstreamError, UpstreamUnauthorized
from connections.models import Connection
from connections.models.oauth import MissingScopes
from connections.upstream import list_upstream_tools
from core.secrets import encryption_keys, seal, unseal
from tests.support.calls import call_upstream
from tests.support.oauth import connect


@pytest.fixture
def connection(server, builder, signed_in):
    return connect(signed_in(builder), server)


@pytest.fixture
def grant(provider, connection):
    return next(iter(provider.grants.values()))


def stored():
    return Connection.objects.select_related("server").get()


def whoami(connection=None):
    connection = connection or stored()
    return call_upstream(connection.server, connection, "whoami", {})["content"][0]["text"]


def age(seconds_left=-1):
    """Let time pass for the stored tokens, and for any pause after a failed refresh."""
    record = json.loads(unseal(stored().sealed_credentials))
    record["tokens"] |= {"issued_at": time.time() - 3600, "expires_at": time.time() + seconds_left}
    if record["failure"]:
        record["failure"] |= {"retry_at": 0, "first_failed_at": time.time() - 3600}
    Connection.objects.update(sealed_credentials=seal(json.dumps(record)))


def test_a_fresh_token_costs_no_query_and_no_refresh(
    provider, connection, django_assert_num_queries
):
    whoami()
    loaded = stored()
    with django_assert_num_queries(0):
        whoami(loaded)
    assert provider.refreshes == 0


def test_a_token_is_refreshed_before_it_expires(provider, grant):
    age(seconds_left=20)
    whoami()
    assert [call.credential for call in provider.upstream.calls] == [grant.access_tokens[1]]


def test_listing_tools_refreshes_too(provider, server, connection):
    age()
    assert list_upstream_tools(server, stored())
    assert provider.refreshes == 1


def test_a_401_causes_one_refresh_and_one_call(provider, connection):
    whoami()
    provider.upstream.keys.clear()
    assert whoami() == "builder"
    assert (provider.refreshes, len(provider.upstream.calls)) == (1, 2)


def test_a_server_that_refuses_the_new_token_too_needs_reconnecting(provider, connection):
    class Forgetful(dict):
        def __setitem__(self, token, account):
            pass

    provider.upstream.keys = Forgetful()
    with pytest.raises(UpstreamUnauthorized):
        whoami()
    assert (provider.refreshes, stored().needs_reconnect) == (1, True)


@pytest.mark.django_db(transaction=True)
def test_twenty_simultaneous_calls_on_an_expired_token_cause_one_refresh(provider, connection):
    age()
    loaded = threading.Barrier(20, timeout=60)

    def call(_):
        try:
            expired = stored()
            db.connection.close()  # PostgreSQL's pool is smaller than twenty
            loaded.wait()
            return whoami(expired)
        finally:
            db.connection.close()

    with ThreadPoolExecutor(20) as threads:
        assert list(threads.map(call, range(20))) == ["builder"] * 20
    assert provider.refreshes == 1


OTHER_PROCESS = """
import json, sys, django
from django.conf import settings
database, settings.PINKFISH_ENCRYPTION_KEYS = json.loads(sys.stdin.readline())
settings.DATABASES["default"].update(database)
django.setup()
import connections.oauth.tokens
from connections.models import Connection
from tests.support.calls import call_upstream
expired = Connection.objects.get()
print("ready", flush=True)
sys.stdin.readline()
print(call_upstream(expired.server, expired, "whoami", {})["content"][0]["text"])
"""


@pytest.mark.django_db(transaction=True)
def test_two_processes_on_an_expired_token_cause_one_refresh(provider, grant):
    age()
    with subprocess.Popen(
        [sys.executable, "-c", OTHER_PROCESS],
        env=os.environ | {"DJANGO_SETTINGS_MODULE": "tests.settings"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as other:

        async def let_the_other_call_mid_refresh():
            print(file=other.stdin, flush=True)
            await asyncio.sleep(0.3)

        setup = [db.connection.settings_dict, encryption_keys()]
        print(json.dumps(setup, default=str), file=other.stdin, flush=True)
        assert other.stdout.readline() == "ready\n"
        provider.on_token = let_the_other_call_mid_refresh
        assert (whoami(), other.stdout.readline()) == ("builder", "builder\n")
    assert (provider.refreshes, grant.revoked.is_set()) == (1, False)


@pytest.mark.parametrize("omitted", ["refresh_token", "expires_in"])
def test_a_refresh_answer_may_leave_out_the_refresh_token_or_the_expiry(provider, grant, omitted):
    provider.omit_on_refresh = [omitted]
    age()
    assert (whoami(), whoami(), provider.refreshes) == ("builder", "builder", 1)
    provider.upstream.keys.clear()
    assert (whoami(), provider.refreshes) == ("builder", 2)


def test_a_revoked_grant_needs_reconnecting_and_keeps_its_id_and_shares(
    provider, server, connection, grant, builder, teammate, signed_in
):
    share(builder, connection, teammate, Level.RUN)
    provider.revoke(grant)
    with pytest.raises(UpstreamUnauthorized, match="Reconnect it"):
        whoami()
    assert stored().needs_reconnect
    again = connect(signed_in(builder), server, connection=connection.pk)
    assert (again.pk, again.needs_reconnect) == (connection.pk, False)
    assert again.allows(teammate)
    assert whoami() == "builder"


@pytest.mark.parametrize("status", [429, 500, 503])
def test_an_outage_of_the_provider_does_not_need_reconnecting(provider, connection, status):
    provider.token_status = status
    for _ in range(2):
        age()
        with pytest.raises(UpstreamError, match="could not be renewed just now") as failure:
            whoami()
        assert not (failure.value.maybe_ran or stored().needs_reconnect)
    provider.token_status = 200
    age()
    assert whoami() == "builder"


def test_reconnecting_asks_for_the_scope_that_a_call_lacked(
    provider, server, connection, builder, signed_in
):
    provider.upstream.missing_scope = "crm.write"
    with pytest.raises(InsufficientScope, match="Reconnect"):
        whoami()
    assert not stored().needs_reconnect
    connect(signed_in(builder), server, connection=connection.pk)
    assert [each.request["scope"] for each in provider.grants.values()] == ["crm", "crm crm.write"]
    with pytest.raises(InsufficientScope) as failure:
        whoami()
    assert "Reconnect" not in str(failure.value)


def test_deleting_a_connection_revokes_its_grant(
    provider, connection, grant, django_capture_on_commit_callbacks
):
    with django_capture_on_commit_callbacks(execute=True):
        connection.delete()
    assert grant.revoked.wait(20)


def test_scopes_that_a_server_asks_for_are_kept_up_to_a_length(provider, connection):
    provider.upstream.missing_scope = "s" * 4_001
    with pytest.raises(InsufficientScope):
        whoami()
    assert MissingScopes.objects.get().scopes == "s" * 4_000
