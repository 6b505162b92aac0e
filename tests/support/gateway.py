"""A caller of the gateway, as bare as the specification's: one POST for each request."""

import json
import urllib.error
import urllib.request
from dataclasses import dataclass

from accounts.tokens import issue_token


@dataclass
class Response:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Caller:
    def __init__(self, site, member, scope="gateway"):
        self.site = site
        self.token, self.jwt = issue_token(member, member, "Tests", scope)

    def send(self, path, body=None, method="POST", **headers):
        headers = {
            "Authorization": f"Bearer {self.jwt}",
            "Content-Type": "application/json",
            "Accept": "application/json",
        } | {name.replace("_", "-"): value for name, value in headers.items()}
        data = json.dumps(body).encode() if isinstance(body, dict | list) else body
        request = urllib.request.Request(self.site + path, data, headers, method=method)
        try:
            response = urllib.request.urlopen(request, timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return Response(response.status, response.headers, response.read())

    def request(self, path, method, **params):
        return self.send(path, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})

    def tools(self, path):
        listed = self.request(path, "tools/list").json["result"]["tools"]
        return {tool["name"]: tool for tool in listed}

    def call(self, path, tool_name, /, **arguments):
        return self.request(path, "tools/call", name=tool_name, arguments=arguments).json["result"]

    def invoke(self, server, tool, arguments=None, **beside):
        given = {"server": server, "tool": tool, "arguments": arguments, **beside}
        return self.call("/gateway", "gateway_invoke", **given)


def text(result):
    return result["content"][0]["text"]


def data(result):
    """What the gateway itself answers is both structured and text."""
    assert json.loads(text(result)) == result["structuredContent"]
    return result["structuredContent"]
