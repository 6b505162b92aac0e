"""A scripted stand-in for the model providers, on a loopback socket.

    with ModelServer() as server:
        server.script(call("crm_whoami", {}), say("You are the builder."))
        ...  # point a provider at server.url, with server.key
        assert server.requests[-1].tool_results == ["builder"]

It streams OpenAI Chat Completions, OpenAI Responses, Anthropic Messages and Gemini, and refuses
what those services refuse (see rules.py). A refused request uses up no step.
"""

from .request import ModelRequest
from .server import ModelServer
from .steps import Hold, Tokens, call, calls, drop, fail, say

__all__ = ["Hold", "ModelRequest", "ModelServer", "Tokens", "call", "calls", "drop", "fail", "say"]
