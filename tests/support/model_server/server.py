"""The socket and the script."""

import json
import re
import secrets
import select
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import anthropic, chat, gemini, responses, rules
from .request import ModelRequest
from .steps import Failure

CONTEXT_TOKENS = 128_000
POLL_SECONDS = 0.02


class ModelServer:
    def __init__(self, key=None):
        """An empty `key` makes a server that asks for none, as Ollama does."""
        self.key = f"sk-test-{secrets.token_hex(12)}" if key is None else key
        self._holds = []
        self.reset()

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.socket.listen(1024)  # hundreds of chats may connect at once
        self._http.stand_in = self
        self.origin = f"http://127.0.0.1:{self._http.server_port}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self._http.serve_forever, args=[POLL_SECONDS], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._release_holds()
        self._http.shutdown()
        self._http.server_close()

    def url_for(self, provider):
        """The base URL to give a provider. Anthropic's and Google's have no version in them."""
        return self.origin if provider in ("anthropic", "google") else self.url

    def script(self, *steps):
        """Queue one step for each coming request."""
        self._steps.extend(steps)

    def respond_with(self, choose):
        """Answer with `choose(request)` whenever the script is empty."""
        self._choose = choose

    def reset(self):
        self._release_holds()
        self._steps = deque()
        self._choose = None
        self.context_tokens = CONTEXT_TOKENS
        self.ollama_tokens = CONTEXT_TOKENS  # what /api/ps reports; None for no such route
        self.sees = True  # what /api/show reports
        self.loaded = set()  # the models that Ollama has been asked to load
        self._own_ids = set()
        self.requests = []
        self.refusals = []  # why each request that broke a rule was refused

    def _release_holds(self):
        while self._holds:
            self._holds.pop().release()

    def answer(self, request, protocol):
        self.requests.append(request)
        sent = request.headers.get(protocol.KEY_HEADER, "")
        if request.path.startswith("/openai/"):  # Azure
            sent = f"Bearer {request.headers.get('api-key')}"
        if self.key and sent != protocol.KEY_PREFIX + self.key:
            raise Failure(401, f"Incorrect API key provided: {sent}", "invalid_api_key")
        try:
            rules.check(request, protocol, self.context_tokens, self._own_ids)
            rules.require(self._steps or self._choose, "The stand-in has no step for this request.")
        except Failure as refusal:
            self.refusals.append(refusal.message)
            raise
        step = self._steps.popleft() if self._steps else self._choose(request)
        if isinstance(step, Failure):
            raise step
        if step.hold:
            self._holds.append(step.hold)
        calls = [
            replace(call, id=f"call_{secrets.token_hex(8)}") if call.id is None else call
            for call in step.calls
        ]
        self._own_ids.update(call.id for call in calls if call.id)
        return replace(step, calls=tuple(calls))


class Dropped(Exception):
    pass


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        stand_in = self.server.stand_in
        if self.path == "/api/ps" and stand_in.ollama_tokens:
            size = {"context_length": stand_in.ollama_tokens}
            self.send_json(200, {"models": [{"name": name} | size for name in stand_in.loaded]})
        else:
            self.send_json(404, {"error": f"Unknown path {self.path}"})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        if path == "/api/generate":
            name = body["model"]
            self.server.stand_in.loaded.add(name if ":" in name else f"{name}:latest")
            self.send_json(200, {"model": name, "done": True, "done_reason": "load"})
            return
        if path == "/api/show":
            capabilities = ["completion", "tools", *["vision"] * self.server.stand_in.sees]
            self.send_json(200, {"capabilities": capabilities})
            return
        spoken = (chat, responses, anthropic, gemini)
        protocol = next((one for one in spoken if re.fullmatch(one.PATH, path)), None)
        try:
            if not protocol:
                raise Failure(404, f"Unknown path {path}")
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = ModelRequest(protocol.NAME, headers, body, *protocol.read(body), path)
            answer = self.server.stand_in.answer(request, protocol)
        except Failure as failure:
            self.send_json(failure.status, (protocol or chat).error(failure), failure.headers)
        else:
            self.send_stream(answer, self.events(protocol, answer, request))

    def events(self, protocol, answer, request):
        try:
            yield from protocol.events(answer, self.paced(answer), request)
        except Failure as failure:
            yield getattr(protocol, "stream_error", protocol.error)(failure)

    def send_head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def send_json(self, status, body, more_headers=None):
        data = json.dumps(body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(data)}
        self.send_head(status, headers | (more_headers or {}))
        self.wfile.write(data)

    def send_stream(self, answer, events):
        self.send_head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        with suppress(Dropped):
            for event in events:
                if isinstance(event, str):
                    self.send_chunk(f"data: {event}\n\n")
                else:
                    name = f"event: {event['type']}\n" if "type" in event else ""
                    self.send_chunk(f"{name}data: {json.dumps(event)}\n\n")
        if answer.dropped == "abruptly":
            self.close_connection = True
        else:
            self.send_chunk("")

    def send_chunk(self, text):
        data = text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def paced(self, answer):
        hold, words = answer.hold, answer.words
        ahead = hold.after_words if hold else len(words)
        for part in (words[:ahead], words[ahead:]):
            for word in part:
                time.sleep(answer.pace)
                yield word
            if hold:
                self.wait_on(hold)
        if answer.then:
            raise answer.then
        if answer.dropped:
            raise Dropped

    def wait_on(self, hold):
        hold.reached.set()
        while not hold.released.wait(POLL_SECONDS):
            if select.select([self.connection], [], [], 0)[0]:
                hold.abandoned.set()
                raise ConnectionAbortedError
