"""An OAuth provider on loopback that approves everyone, and whose faults a test can set.

    with AuthorizationServer() as provider:
        ...  # provider.upstream is an MCP server that accepts its tokens

It is strict where providers are: PKCE, the resource parameter, single-use codes, and
rotating refresh tokens whose reuse revokes the grant.
"""

import base64
import contextlib
import hashlib
import secrets
import threading
from dataclasses import dataclass, field
from urllib.parse import urlencode

from aiohttp import web

from tests.support.loopback import serving
from tests.support.upstream import Upstream


@dataclass
class Grant:
    account: str
    request: dict
    access_tokens: list = field(default_factory=list)
    refresh_tokens: list = field(default_factory=list)
    revoked: threading.Event = field(default_factory=threading.Event)


class AuthorizationServer:
    def __init__(self):
        self.account = "builder"  # who signs in next
        self.registers_clients = True
        self.reads_metadata_documents = False
        self.issuer = None  # what it calls itself, if not its address
        self.pkce_methods = ["S256"]  # those that it admits to
        self.clients = {}  # id: secret, or None
        self.expires_in = 3600
        self.omit_on_refresh = ()
        self.token_status = 200
        self.on_token = None  # awaited before a token request is answered
        self.grants = {}  # by code
        self.refreshes = 0

    def __enter__(self):
        self._running = contextlib.ExitStack()
        self.url = self._running.enter_context(serving(self._answer))
        self.upstream = self._running.enter_context(Upstream({}, authorization_server=self.url))
        return self

    def __exit__(self, *_):
        self._running.close()

    def revoke(self, grant):
        grant.revoked.set()
        for token in grant.access_tokens:
            self.upstream.keys.pop(token, None)

    async def _answer(self, request):
        form = await request.post()
        match request.path:
            case "/.well-known/oauth-authorization-server":
                return web.json_response(self._metadata())
            case "/register":
                client_id = f"client-{len(self.clients)}"
                self.clients[client_id] = None
                return web.json_response({"client_id": client_id}, status=201)
            case "/authorize":
                return self._authorize(dict(request.query))
            case "/token":
                if self.on_token:
                    await self.on_token()
                return self._token(form)
            case "/revoke":
                self.revoke(self._grant_of(form["token"]))
                return web.Response()
        return web.Response(status=404)

    def _metadata(self):
        return {
            "issuer": self.issuer or self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "revocation_endpoint": f"{self.url}/revoke",
            "registration_endpoint": f"{self.url}/register" if self.registers_clients else None,
            "client_id_metadata_document_supported": self.reads_metadata_documents,
            "authorization_response_iss_parameter_supported": True,
            "code_challenge_methods_supported": self.pkce_methods,
            "token_endpoint_auth_methods_supported": ["none", "client_secret_post"],
        }

    def _authorize(self, query):
        code = secrets.token_urlsafe()
        self.grants[code] = Grant(self.account, query)
        answer = urlencode({"code": code, "state": query["state"], "iss": self.issuer or self.url})
        return web.Response(status=302, headers={"Location": f"{query['redirect_uri']}?{answer}"})

    def _token(self, form):
        if self.token_status != 200:
            return web.Response(status=self.token_status)
        if self.clients.get(form.get("client_id"), "unknown") != form.get("client_secret"):
            return web.json_response({"error": "invalid_client"}, status=401)
        if form["grant_type"] == "refresh_token":
            self.refreshes += 1
            grant, omitted = self._grant_of(form["refresh_token"]), self.omit_on_refresh
            is_valid = form["refresh_token"] == grant.refresh_tokens[-1]
        else:
            grant, omitted = self.grants[form["code"]], ()
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            is_valid = challenge == grant.request["code_challenge"] and not grant.access_tokens
        if grant.revoked.is_set() or not is_valid or form["resource"] != self.upstream.url:
            self.revoke(grant)
            return web.json_response({"error": "invalid_grant"}, status=400)
        return self._issue(grant, omitted)

    def _issue(self, grant, omitted):
        answer = {"token_type": "Bearer", "access_token": f"access-{secrets.token_hex()}"}
        grant.access_tokens.append(answer["access_token"])
        self.upstream.keys[answer["access_token"]] = grant.account
        if "refresh_token" not in omitted:
            answer["refresh_token"] = f"refresh-{secrets.token_hex()}"
            grant.refresh_tokens.append(answer["refresh_token"])
        if "expires_in" not in omitted:
            answer["expires_in"] = self.expires_in
        return web.json_response(answer)

    def _grant_of(self, refresh_token):
        return next(g for g in self.grants.values() if refresh_token in g.refresh_tokens)
