"""Requests made from the API's own schema, valid and not. FUZZ_EXAMPLES makes the run longer."""

import io
import os

import pytest
import schemathesis
from django.core.files.base import ContentFile
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, transaction
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from accounts.tokens import issue_token
from tests.support import make
from tests.support.model_server import call
from tests.support.resources import resource
from tests.support.workflows import COMPANY, LEAD, run, workflow
from tools.models import Artifact
from tools.resources.files import save_file

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "10"))
CHECKS = [
    schemathesis.checks.not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
# What no generator would guess.
KNOWN_VALUES = {
    "/api/agents/{slug}/runs": {"message": "Hello", "conversation": None},
    "/api/coworker/runs": {"message": "Hello", "conversation": None},
    "/api/connections": {"server": "crm", "api_key": "service-key"},
    "/api/questions/{id}/answer": {"answer": "East"},
    "/api/workflows/{slug}/runs": {"inputs": {"company": "Acme"}, "connections": []},
}
SCOPES = {"approvals": "approve", "audit": "audit", "knowledge-bases": "knowledge"}


@pytest.fixture
def schema(db, settings):
    settings.PINKFISH_RATE_LIMIT = "1000000/m"
    # As Django's own test client does, to keep the test's transaction.
    request_started.disconnect(close_old_connections)
    request_finished.disconnect(close_old_connections)
    yield schemathesis.openapi.from_wsgi("/api/schema", get_wsgi_application())
    request_started.connect(close_old_connections)
    request_finished.connect(close_old_connections)


@pytest.fixture
def objects(builder, crm, model):
    """The slug or id of a real object, for each collection, and for a path that needs another."""
    connection, agent = make.connection(builder, crm), make.agent(builder, crm)
    model.script(call("crm_delete_contact", {"id": "1"}), call("chat_ask", {"question": "Where?"}))
    approving, asking = make.chat(builder, agent), make.chat(builder, agent)
    # Each parameter of a path gets the same value, so the run's file has the run's id.
    made = Artifact(id=approving.pk, member=builder, call=approving.calls().get(), name="a", size=1)
    made.file.save("a", ContentFile(b"a"))
    handbook = resource(builder, "knowledge_base", "Handbook")
    handbook.slug = str(save_file(builder, handbook, "a.txt", b"Text").pk)
    handbook.save()
    failing = workflow(builder, {"id": "fail", "tool": "crm_fail"}, name="Failing")
    return {
        "/api/runs/{id}/resume": run(builder, failing).pk,
        "agents": agent.slug,
        "approvals": approving.pauses().get().pk,
        "audit": None,
        "connections": connection.slug,
        "coworker": None,
        "knowledge-bases": handbook.slug,
        "questions": asking.pauses().get().pk,
        "runs": approving.pk,
        "servers": crm.slug,
        "workflows": workflow(builder, LEAD, inputs=COMPANY).slug,
    }


def statuses_of(operation, mode, real, jwt):
    statuses = set()
    known = KNOWN_VALUES.get(operation.path, {})

    @seed(8)
    @settings(
        max_examples=EXAMPLES,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(mode), st.integers(0, 3))
    def send(case, guessed):
        """`guessed` is how much is left to the generator: 1 a field, 2 the body, 3 the path too."""
        if guessed < 3:
            case.path_parameters = dict.fromkeys(case.path_parameters, str(real))
        if guessed < 2 and known and operation.method == "post":
            body = case.body if isinstance(case.body, dict) else {}
            case.body = known | dict(list(body.items())[:guessed])
            case.media_type = "application/json"
        options = {"headers": {"Authorization": f"Bearer {jwt}"}}
        if guessed < 2 and operation.label == "POST /api/knowledge-bases/{slug}/documents":
            options["data"] = {"files": (io.BytesIO(b"More"), "b.txt")}
        with transaction.atomic():
            response = case.call(**options)
            transaction.set_rollback(True)
        case.validate_response(response, checks=CHECKS)
        statuses.add(response.status_code)

    send()
    return statuses


def test_no_request_gets_a_server_error_and_each_answer_fits_the_schema(
    schema, objects, builder, admin
):
    operations = [each.ok() for each in schema.get_all_operations()]
    assert {each.path.split("/")[2] for each in operations} == {e for e in objects if "/" not in e}
    for operation in operations:
        collection = operation.path.split("/")[2]
        holder = admin if collection == "audit" else builder
        jwt = issue_token(holder, holder, "Test", SCOPES.get(collection, "api"))[1]
        real = objects.get(operation.path, objects[collection])
        valid = statuses_of(operation, GenerationMode.POSITIVE, real, jwt)
        assert min(valid) < 300, f"{operation.label} never succeeded"
        if operation.body or operation.query:
            statuses_of(operation, GenerationMode.NEGATIVE, real, jwt)
