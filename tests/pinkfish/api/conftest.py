import pytest
from django.test import Client

from accounts.tokens import issue_token


class JSONClient(Client):
    def post(self, path, data="", content_type="application/json", **options):
        return super().post(path, data, content_type, **options)


@pytest.fixture
def api():
    def client_of(member, scope="api"):
        _, jwt = issue_token(member, member, "Test", scope)
        return JSONClient(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {jwt}"})

    return client_of
