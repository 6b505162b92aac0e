import pytest
import yaml

from accounts.models import Organization
from agents.models import Agent
from core.yaml_files import YamlError
from pinkfish.workspace.apply import apply_workspace
from pinkfish.workspace.document import export_workspace, parse_workspace
from tools.resources.models import Resource

pytestmark = pytest.mark.django_db

WORKSPACE = """
organization: {slug: acme}
members: [{email: builder@example.com}]
agents:
  - {slug: sales, owner: builder@example.com, resources: [prices]}
resources:
  - {slug: prices, kind: datastore, owner: builder@example.com, description: Price list}
  - slug: docs
    kind: knowledge_base
    owner: builder@example.com
    run_can_write: true
    share: {organization: run}
"""


def apply(text):
    return apply_workspace(parse_workspace(yaml.safe_load(text))).changes


def test_resources_are_applied_attached_and_survive_a_round_trip():
    apply(WORKSPACE)
    prices = Resource.objects.get(slug="prices", kind="datastore", description="Price list")
    assert Agent.objects.get().published.tools == {prices.key: {}}
    assert apply(export_workspace(Organization.objects.get())) == []


def test_a_resource_keeps_its_kind():
    apply(WORKSPACE)
    with pytest.raises(YamlError, match="keeps its kind"):
        apply(WORKSPACE.replace("datastore", "filestore"))
