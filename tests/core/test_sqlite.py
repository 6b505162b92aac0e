from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import IntegrityError, connection, transaction
from django.db.models import F

from connections.models import Server


@pytest.mark.django_db(transaction=True)
def test_many_threads_write_at_once_and_a_failed_write_blocks_nobody(organization):
    server = Server.objects.create(organization=organization, slug="a", name="A")

    def write(number):
        try:
            with transaction.atomic():
                Server.objects.update(tools_revision=F("tools_revision") + 1)
                if number % 2:
                    Server.objects.create(organization=organization, slug="a", name="Twin")
        except IntegrityError:
            Server.objects.update(tools_revision=F("tools_revision") + 10)
        connection.close()

    with ThreadPoolExecutor(40) as threads:
        list(threads.map(write, range(100)))
    server.refresh_from_db()
    assert server.tools_revision == 50 * 1 + 50 * 10
