"""Finding secrets in a server's URL or command, and taking secrets out of what it answers."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus, unquote

T = TypeVar("T")

# In place of a secret: in an address, where it must stay valid, and in a server's words.
HIDDEN, HIDDEN_WORD = "HIDDEN", "[hidden]"
# A key this long is no ordinary word, and no part of one.
UNMISTAKABLE_LENGTH = 12
# Below this, not even a mix of letters and digits is told from a result's own data.
DISTINCT_LENGTH = 6

# A command is searched as one text, with this between its arguments.
_GAP = "\0"
_NAME = (
    r"(?:key|token|secret|passw(?:or)?d|passphrase|credentials?|authorization|cookie"
    r"|(?<![a-z])(?:auth|pass|pwd|pat))"
)
_QUOTED = r"""(?:"[^"\0]*"|'[^'\0]*')"""
_MIXED = r"(?=[^\0/]*\d)(?=[^\0/]*[a-z])"
# At least 20 characters, among them an unbroken run of 12 that mixes letters and digits.
_RANDOM = r"(?!-)(?=[\w=-]{20})[\w-]*?(?<![a-z\d])(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{12}[\w-]*+=*+"
# In each, the one group is the secret.
_SECRET_PLACES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"[?&][^=&\0]*(?:key|token|secret|passw|auth|sig|credential)[^=&\0]*=([^&#\0\s]+)",
        r"://[^/:@\0\s]*:([^/\0\s]+)@",  # postgres://user:secret@host
        r"\b(?:Bearer|Basic)[ \0]([^\0\s\"']+)",
        rf"""{_NAME}"\s*:\s*"((?:[^"\\\0]|\\.)+)""",  # {"token": "secret"}
        rf"\0-[\w-]*?{_NAME}\0(?!--)([^\0]+)",  # --token secret
        rf"\0[\w.-]*?{_NAME}(?:=|: *+)(?!Bearer |Basic )([^\0]+)",  # TOKEN=secret, X-Key: secret
        # The same inside one argument, as in a shell's command or a connection string.
        rf"[\s;](?:-[\w-]*?{_NAME}[ =]|\w*?{_NAME}=)({_QUOTED}|[^\0\s;]+)",
        r"\0((?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|sk[-_])[\w-]{12,})",
        # These flags also take ports and words, so the value must mix letters and digits.
        rf"\0-[kpt]\0((?-i:{HIDDEN})|{_MIXED}[\w!#$%&*+=^-]{{6,}})(?=\0|$)",
        r"\0(?:-u|--user)\0[^:\0]+:(?!\d+(?:\0|$))([^\0]+)",  # -u name:secret
        rf"\0((?-i:{HIDDEN})|{_RANDOM})(?=\0|$)",
        rf"\bhttps?://[^?#\0\s]*/((?-i:{HIDDEN})|{_RANDOM})(?=[/?#\0\s]|$)",  # in a URL's path
    )
]
_JSON_STRING = re.compile(r'("type": "\w+")|("[^"\\]*(?:\\.[^"\\]*)*")(: )?')


def redact_url(url: str) -> str:
    return redact_command([url])[0]


def redact_command(command: Sequence[str]) -> list[str]:
    """`command` with `HIDDEN` for each value whose name or shape marks it as a secret."""
    text = "".join(_GAP + each for each in command)
    for place in _SECRET_PLACES:
        text = place.sub(_hide_group, text)
    return text.split(_GAP)[1:]


def secrets_in(command: Sequence[str]) -> set[str]:
    """What `redact_command` takes out."""
    text = "".join(_GAP + each for each in command)
    found = {each.strip("\"'") for place in _SECRET_PLACES for each in place.findall(text)}
    return (found | set(map(unquote, found))) - {""}


def _hide_group(match: re.Match[str]) -> str:
    start, end = (each - match.start() for each in match.span(1))
    return match[0][:start] + HIDDEN + match[0][end:]


def redact_text(text: str, secrets: Collection[str]) -> str:
    """Hide each secret, also as JSON or a URL writes it. A short one must be a word of its own."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        for form in _forms_of(secret):
            pattern = re.escape(form)
            if len(secret) < DISTINCT_LENGTH:
                pattern = rf"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])"
            text = re.sub(pattern, HIDDEN_WORD, text)
    return text


def redact_answer(answer: T, key: str | None, address: Sequence[str]) -> T:
    """A tool that prints its environment or its request must not hand a secret to its caller.

    An error loses `key` and the secrets in `address`, the URL or command. Any other answer is
    data, and keeps a key that may be one of its words.
    """
    secrets = {key} if key else set()
    if isinstance(answer, dict) and answer.get("isError"):
        secrets.update(secrets_in(address))
    else:
        secrets = set(filter(_is_distinct, secrets))
    text = json.dumps(answer) if secrets else ""
    if not any(json.dumps(form)[1:-1] in text for each in secrets for form in _forms_of(each)):
        return answer
    in_names = set(filter(_is_distinct, secrets))

    def redact_string(match: re.Match[str]) -> str:
        kind, string, colon = match.groups("")
        # A key such as "text" must not take the result's own structure with it.
        return (
            kind
            or json.dumps(redact_text(json.loads(string), in_names if colon else secrets)) + colon
        )

    redacted: Any = json.loads(_JSON_STRING.sub(redact_string, text))
    return redacted


def _is_distinct(key: str) -> bool:
    is_word = key.isalpha() or key.isdecimal()
    return len(key) >= (UNMISTAKABLE_LENGTH if is_word else DISTINCT_LENGTH)


def _forms_of(secret: str) -> set[str]:
    return {secret, json.dumps(secret)[1:-1], quote(secret, safe=""), quote_plus(secret)}
