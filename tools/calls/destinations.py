"""Finding the URLs, mail addresses and marked values that say where a call sends data.

Arguments are read strictly: what a server might read in another way than we do is kept as it was
written, and so matches nothing but itself.
"""

import base64
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

from core.schemas.shapes import Shape
from tools.calls.addresses import (
    FILE_NAME,
    LONGEST_ADDRESS,
    SCHEME,
    Destination,
    Kind,
    is_bare_url,
    open_text,
    plain_value,
    read_mail,
    read_url,
)


class Role(Enum):
    """What an argument's name or schema says of its value."""

    CONTENT = auto()  # an address in it is only mentioned
    UNKNOWN = auto()  # it counts if it is little else than addresses
    HEADERS = auto()  # the start of a mail
    ADDRESS = auto()
    RECIPIENT = auto()
    LOCATION = auto()  # a URL or a host, also without a scheme
    MARKED = auto()


class _Argument(NamedTuple):
    value: Any
    shape: Shape
    path: str  # in lower case, such as ".body.to"
    role: Role


def _names(role: Role, words: str) -> dict[str, Role]:
    return dict.fromkeys(words.split(), role)


# By the words of a name, in the singular.
_ROLES = {
    **_names(
        Role.CONTENT,
        """body text content message html markdown title description note comment summary caption
        query q search keyword filter prompt question answer reason label name row cell from sender
        author reference signature""",
    ),
    **_names(Role.HEADERS, "raw mime rfc822 eml subject header"),
    **_names(Role.ADDRESS, "email mail address addr command cmd"),
    **_names(
        Role.RECIPIENT,
        """to cc bcc recipient rcpt receiver addressee attendee invitee guest forward destination
        dest target notify""",
    ),
    **_names(
        Role.LOCATION,
        "url uri href link endpoint host hostname domain webhook callback redirect website",
    ),
}
_FORMATS = {
    **_names(Role.ADDRESS, "email idn-email"),
    **_names(Role.LOCATION, "uri url iri uri-reference iri-reference hostname idn-hostname"),
    **_names(Role.LOCATION, "ipv4 ipv6"),
}
_NAMING = (Role.MARKED, Role.LOCATION, Role.RECIPIENT, Role.ADDRESS)
# These look like mail addresses, or hold one that nothing is sent to.
_NOT_SENT_TO = re.compile(
    r"in reply to|(?:message|thread|event) id$|^(?:from|sender|author) (?:e?mail|address)"
)
# With more words than this for each address, a value is prose.
WORDS_BESIDE_AN_ADDRESS = 3
LONGEST_PATH = 500

_NAME_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+(?:822)?")
_NAMED_MAIL = re.compile(r"[^<>@]*<([^<>]*)>|([^()]*)\([^()@]*\)")
_HOST_LIKE = re.compile(r"[.。]|^\[|^[\w-]+:\+?\d|^(?:0x\w+|\d+)(?:/|$)")
_ADDRESS_LIKE = re.compile(r"\S@(?:\S{0,253}?\.[^\W\d_]|\[)|://")
_URL_START = re.compile(rf"{SCHEME}|(?i:https?|ftps?|wss?):|[/\\]{{2}}[^\s/\\]")
_RECIPIENT_HEADER = re.compile(
    r"^(?:resent-|reply-)?(?:to|cc|bcc)[ \t]*:(.*(?:\n[ \t].*)*)", re.IGNORECASE | re.MULTILINE
)


def find_destinations(
    arguments: Mapping[str, Any],
    schema: Mapping[str, Any],
    marked: Collection[str] = (),
    *,
    ignored: str = "",
) -> list[Destination]:
    """Each once, in order. `marked` has names, or paths such as "body.channel", at any depth.

    `ignored` is a pattern for the paths, such as ".body.email", that count only if marked.
    """
    marks = tuple(f".{each.casefold()}" for each in marked)
    found: dict[str, Destination] = {}
    waiting = [_Argument(arguments, Shape.of(schema, schema), "", Role.UNKNOWN)]
    while waiting:
        value, shape, path, role = waiting.pop()
        if isinstance(value, str) and not path.endswith((".content", ".text")):
            value = open_text(value, is_form=path.endswith((".body", ".data", ".payload")))
        if isinstance(value, dict | list):
            waiting += reversed(list(_members_of(_Argument(value, shape, path, role), marks)))
        elif role is not Role.MARKED and re.fullmatch(ignored, path):
            continue
        elif isinstance(value, str | int | float):
            for each in _read_value(str(value).strip(), role):
                if each.key not in found or each.is_recipient:
                    found[each.key] = each
    return list(found.values())


def _members_of(outer: _Argument, marks: tuple[str, ...]) -> Iterator[_Argument]:
    value, shape, path, role = outer
    if isinstance(value, list):
        items = shape.member(0)
        if role is Role.CONTENT and path == ".body":
            role = Role.UNKNOWN  # a REST call's, and no message's
        if role not in (Role.MARKED, Role.RECIPIENT):
            role = _role_by_format(items) or role
        yield from (_Argument(each, items, path, role) for each in value)
        return
    for name, inner in value.items():
        place, member = f"{path}.{name.casefold()}"[-LONGEST_PATH:], shape.member(name)
        # A key may be the address, as in {"ann@example.com": "writer"}.
        is_value = role is Role.MARKED and not member.keywords
        yield _Argument(name, member, ".text", role if is_value else Role.UNKNOWN)
        own = Role.MARKED if place.endswith(marks) else _role_of(name, member, role)
        yield _Argument(inner, member, place, own)


def _role_of(name: str, shape: Shape, outer: Role) -> Role:
    if outer is Role.MARKED:
        return outer
    role = _role_by_name(name)
    if role is not Role.RECIPIENT:
        role = _role_by_format(shape) or role
    if outer is Role.RECIPIENT and role in (Role.ADDRESS, Role.UNKNOWN):
        return outer
    return Role.UNKNOWN if outer in _NAMING and role is Role.CONTENT else role


def _role_by_format(shape: Shape) -> Role | None:
    formats = (each.text("format") for each in shape.branches())
    return next((_FORMATS[each] for each in formats if each in _FORMATS), None)


@lru_cache(maxsize=4096)
def _role_by_name(name: str) -> Role:
    words = [each.lower() for each in _NAME_WORD.findall(name)]
    if _NOT_SENT_TO.search(" ".join(words)) and not {"cc", "bcc", "recipient"} & set(words):
        return Role.CONTENT
    singulars = ([word, re.sub("s$", "", word), re.sub("es$", "", word)] for word in words)
    roles = [next((_ROLES[e] for e in forms if e in _ROLES), None) for forms in singulars]
    last = roles[-1] if roles else None
    if last is Role.CONTENT and words[-1] in ("name", "names"):
        # As in "host_name" and "user_name".
        return roles[-2] or Role.UNKNOWN if len(roles) > 1 else Role.UNKNOWN
    if last in (Role.ADDRESS, None) and Role.RECIPIENT in roles:
        return Role.RECIPIENT
    return last or Role.UNKNOWN


def _read_value(text: str, role: Role) -> list[Destination]:
    if not text or role is Role.CONTENT:
        return []
    if role is Role.HEADERS:
        lines = _RECIPIENT_HEADER.findall(_mail_headers(text))
        return [each for line in lines for each in _read_value(line.strip(), Role.RECIPIENT)]
    if role is Role.UNKNOWN and not _is_mostly_addresses(text):
        return []
    found = [each for part in _parts_of(text, role) for each in _read_part(part, role)]
    if role is Role.MARKED and not found:
        found = [_other(text)]
    is_recipient = role in (Role.RECIPIENT, Role.LOCATION, Role.MARKED)
    return [replace(each, is_recipient=is_recipient) for each in found]


def _mail_headers(text: str) -> str:
    """Also of a mail in base64, as some APIs take it."""
    if ":" not in text:
        with suppress(ValueError):
            text = base64.urlsafe_b64decode(text + "==").decode(errors="replace")
    return re.sub(r"\r\n?", "\n", text).partition("\n\n")[0]


def _is_mostly_addresses(text: str) -> bool:
    words = normalize("NFKC", unquote(text)).split()
    count = sum(bool(_ADDRESS_LIKE.search(each) or _URL_START.match(each)) for each in words)
    return bool(count) and len(words) - count <= count * WORDS_BESIDE_AN_ADDRESS


def _parts_of(text: str, role: Role) -> list[str]:
    """The items of a list in a string. A URL may hold commas, and a display name may too."""
    if _URL_START.match(text) or role is Role.LOCATION:
        parts = re.split(rf"[\s,;|](?={SCHEME})|\n|[,;]\s", text)
    else:
        parts = re.split(r"[,;\n]", re.sub(r'"[^"@\\]{0,200}"\s?<', "<", text))
    return [stripped for each in parts if (stripped := each.strip().rstrip(",;"))]


def _read_part(part: str, role: Role) -> list[Destination]:
    if part.lower().startswith("mailto:") and "?" not in part:
        part = part[len("mailto:") :]
    plain = normalize("NFKC", unquote(part))
    if _URL_START.match(part):
        is_local = re.match(r"file:///[^/\\]", part) and role is not Role.MARKED
        return [] if is_local else [read_url(part)]
    if "://" in plain:
        words = [each.strip("\"'<>()") for each in part.split()]
        if words == [part]:
            return [read_url(part)]
        return [each for word in words for each in _read_part(word, role)]
    if "@" in plain and not re.fullmatch(r"<?@[\w-]+>?", part):
        return _read_mails(part, role)
    if role is Role.LOCATION:
        is_path = part.startswith(("/", "./", "../", "#", "?")) or FILE_NAME.fullmatch(part)
        return [read_url(part)] if _HOST_LIKE.search(plain) and not is_path else []
    if role in _NAMING and is_bare_url(part):
        return [read_url(part)]
    return [_other(part)] if role is Role.MARKED else []


def _read_mails(part: str, role: Role) -> list[Destination]:
    """Of "Name <address>", "address (Name)", or addresses with spaces between them."""
    named = _NAMED_MAIL.fullmatch(part) if len(part) <= LONGEST_ADDRESS else None
    words = (named[1] or named[2] or "" if named else part).split()
    if role is Role.UNKNOWN:
        words = [each.strip(".:!?") for each in words if "@" in each]
    mails = list(filter(None, map(read_mail, words)))
    return mails if mails and len(mails) == len(words) else [_other(part)]


def _other(text: str) -> Destination:
    return Destination(Kind.OTHER, text, plain_value(text))
