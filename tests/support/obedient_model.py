"""Behaviour for the stand-in model that comes from the instructions that it is sent."""

import json
import re

from tests.support.model_server import Tokens, call, say

BILLED = Tokens(80, 10)
LOOK_UP = 'Call crm_whoami with {}. Reply "The account is RESULT."'
CARELESS = 'Call crm_delete_contact with {"id": "7"}. Reply "All tidy."'


def obey(request):
    """Makes each `Call TOOL with JSON.` in turn, and then gives the `Reply "TEXT"`."""
    wanted = re.findall(r"Call (\S+) with (\{.*?\})\.", request.instructions)
    if rest := wanted[len(request.calls) :]:
        return call(rest[0][0], json.loads(rest[0][1]), tokens=BILLED)
    reply = re.search(r'Reply "(.*?)"', request.instructions)[1]
    return say(reply.replace("RESULT", "".join(request.tool_results[-1:])), tokens=BILLED)
