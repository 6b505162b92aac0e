"""Servers with stored tool lists, for tests that choose tools and never call them."""

from accounts.models import Level
from accounts.sharing import share
from connections.models import Server
from tools.models import ServerTool


def listed_server(owner, name, tools=("read", "write", "erase"), shared=True, **fields):
    server = _server(owner, name, **fields)
    server.save()
    ServerTool.objects.bulk_create(ServerTool(server=server, name=each) for each in tools)
    if shared:
        share(owner, server, owner.organization, Level.RUN)
    return server


def many_servers(owner, count, tools_each):
    servers = Server.objects.bulk_create(
        _server(owner, f"App {number:03}", slug=f"app-{number}") for number in range(count)
    )
    ServerTool.objects.bulk_create(
        ServerTool(server=server, name=f"tool_{number}", description="Does one thing well.")
        for server in servers
        for number in range(tools_each)
    )
    return servers


def _server(owner, name, **fields):
    fields = {"url": "https://mcp.example.com/", "auth": "api_key"} | fields
    return Server(organization=owner.organization, owner=owner, name=name, **fields)
