from accounts.models import Level
from accounts.sharing import share
from connections.models import Connection
from tests.support import make


def test_a_connection_is_made_and_listed_without_its_key(api, builder, crm):
    client = api(builder)
    new = {"server": "crm", "api_key": "builder-key\n", "slug": "mine"}
    made, listed = client.post("/api/connections", new), client.get("/api/connections")
    assert (made.status_code, made.json()["slug"]) == (201, "mine")
    assert listed.json()["results"] == [made.json()]
    assert "builder-key" not in listed.text
    assert Connection.objects.get().sealed_credentials not in listed.text
    assert client.post("/api/connections", new).status_code == 409


def test_a_key_that_the_server_refuses_is_not_kept(api, builder, crm):
    answer = api(builder).post("/api/connections", {"server": "crm", "api_key": "wrong-key"})
    assert (answer.status_code, Connection.objects.count()) == (409, 0)
    assert "wrong-key" not in answer.text


def test_deleting_a_connection_needs_manage(api, builder, teammate, outsider, crm):
    connection = make.connection(builder, crm)
    share(builder, connection, teammate, Level.RUN)
    path = f"/api/connections/{connection.slug}"
    answers = [api(each).delete(path) for each in (teammate, outsider, builder, builder)]
    assert [each.status_code for each in answers] == [404, 404, 204, 404]


def test_a_server_is_read_with_its_tools_and_without_its_address(api, teammate, outsider, crm):
    crm.tools.filter(name="delete_contact").update(enabled=False)
    answer = api(teammate).get("/api/servers/crm")
    names = [tool["name"] for tool in answer.json()["tools"]]
    assert "crm_whoami" in names and "crm_delete_contact" not in names
    assert crm.url not in answer.text
    assert api(outsider).get("/api/servers/crm").status_code == 404
