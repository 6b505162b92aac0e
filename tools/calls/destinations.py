"""Finding the URLs, mail addresses and marked values that say where a call sends data.

Text is read generously and arguments strictly: what a server might read in another way than we do
is kept as it was written, and so matches nothing but itself.
"""

import base64
import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple
from unicodedata import normalize
from urllib.parse import parse_qsl, unquote

import httpx2

from core.schemas.shapes import Shape


class Kind(Enum):
    URL = auto()
    MAIL = auto()
    OTHER = auto()  # a marked value, or an address that cannot be read exactly


@dataclass(frozen=True)
class Destination:
    kind: Kind
    written: str
    key: str  # the same for every spelling of it
    host: str = ""  # empty unless the domain alone says who gets the data
    # Whether its argument plainly says where something goes, and not perhaps what to look up.
    is_recipient: bool = False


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
LONGEST_ADDRESS = 8_000
LONGEST_PATH = 500

_NAME_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+(?:822)?")
_SCHEME = r"[a-zA-Z][a-zA-Z0-9+.-]{0,30}://"
_HOST = r"(?:[^\W_][\w-]{0,62}\.){1,20}[^\W_][\w-]{0,62}"
# To the next space, quotation mark or Markdown link's target. An apostrophe may be part of a URL.
_REST = r"""(?:(?!\]\()[^\s<>"`“”‘’«»、。，（）「」])"""  # noqa: RUF001
_LOCAL = r"\w[\w.+'=%!&#$~-]{0,127}"
_IN_TEXT = re.compile(
    rf"(?P<url>(?<='){_SCHEME}[^\s']+|(?<![a-zA-Z]){_SCHEME}{_REST}+)"
    rf"|(?<![\w.+-])(?:(?P<mail>{_LOCAL}@{_HOST})"
    rf"|(?<![@/])(?P<bare>{_HOST}(?::\d+)?(?:[/?](?:(?!'[\s,)}}]){_REST})*)?)(?![\w@]))"
)
_MAIL = re.compile(rf"({_LOCAL})@({_HOST})\.?")
_PLAIN_LOCAL = re.compile(r"[\w.+'-]+")
_NAMED_MAIL = re.compile(r"[^<>@]*<([^<>]*)>|([^()]*)\([^()@]*\)")
_BARE = re.compile(rf"{_HOST}\.?(?::\d*)?(?:[/?#]\S*)?")
# No top-level domain is spelt like these.
_FILE = re.compile(
    r"[\w .()-]*\.(?:pdf|docx?|xlsx?|pptx?|[ct]sv|txt|json|ya?ml|xml|html?"
    r"|png|jpe?g|gif|svg|log|js)",
    re.IGNORECASE,
)
# These are top-level domains too, so they are files only where a host is not expected.
_MAYBE_FILE = re.compile(r"[\w .()-]*\.(?:md|py|ts|css|zip|gz)", re.IGNORECASE)
_HOST_LIKE = re.compile(r"[.。]|^\[|^[\w-]+:\+?\d|^(?:0x\w+|\d+)(?:/|$)")
_ADDRESS_LIKE = re.compile(r"\S@(?:\S{0,253}?\.[^\W\d_]|\[)|://")
# Scripts that put no space around an address.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u2e80-\ud7ff]")
_URL_START = re.compile(rf"{_SCHEME}|(?i:https?|ftps?|wss?):|[/\\]{{2}}[^\s/\\]")
_FORM = re.compile(r"[\w.%\[\]-]+=[^\s&]*(?:&[\w.%\[\]-]+=[^&\n]*)*")
_RECIPIENT_HEADER = re.compile(
    r"^(?:resent-|reply-)?(?:to|cc|bcc)[ \t]*:(.*(?:\n[ \t].*)*)", re.IGNORECASE | re.MULTILINE
)
_TOKEN = re.compile(r"[#@+]?\w+(?:[-.+/@:=']+\w+)*")
_GROUPED_NUMBER = re.compile(r"(?<![\w+])(?:\+|[A-Z]{2})?\d+(?: (?:\d+|[A-Z\d]{4})\b){1,12}")
_OPENERS = {")": "(", "]": "[", "}": "{"}
_CLOSING_MARKS_TRIED = 8
_LOWER_ASCII = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")
KEY = "\0"  # what `values_in` gives as the field of a key


# In arguments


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
            value = _opened(value, is_form=path.endswith((".body", ".data", ".payload")))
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


def _opened(text: str, is_form: bool = False) -> Any:
    """The JSON or the form that a string holds, or else the string. A repeated key keeps all."""
    if text.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            return json.loads(text, strict=False, object_pairs_hook=_keep_repeats)
    return _keep_repeats(parse_qsl(text)) if is_form and _FORM.fullmatch(text) else text


def _keep_repeats(pairs: list[tuple[str, Any]]) -> Any:
    whole = dict(pairs)
    return whole if len(whole) == len(pairs) else [{name: value} for name, value in pairs]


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
        parts = re.split(rf"[\s,;|](?={_SCHEME})|\n|[,;]\s", text)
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
        is_path = part.startswith(("/", "./", "../", "#", "?")) or _FILE.fullmatch(part)
        return [read_url(part)] if _HOST_LIKE.search(plain) and not is_path else []
    if role in _NAMING and _is_bare_url(part):
        return [read_url(part)]
    return [_other(part)] if role is Role.MARKED else []


def _read_mails(part: str, role: Role) -> list[Destination]:
    """Of "Name <address>", "address (Name)", or addresses with spaces between them."""
    named = _NAMED_MAIL.fullmatch(part) if len(part) <= LONGEST_ADDRESS else None
    words = (named[1] or named[2] or "" if named else part).split()
    if role is Role.UNKNOWN:
        words = [each.strip(".:!?") for each in words if "@" in each]
    mails = list(filter(None, map(_read_mail, words)))
    return mails if mails and len(mails) == len(words) else [_other(part)]


def _is_bare_url(text: str) -> bool:
    """Whether it begins with a host: a name that is no file's or number, or an IPv4 address."""
    if not _BARE.fullmatch(text) or _FILE.fullmatch(text) or _MAYBE_FILE.fullmatch(text):
        return False
    labels = re.split(r"[:/?#]", text)[0].rstrip(".").split(".")
    return labels[-1][0].isalpha() or len(labels) == 4


def _other(text: str) -> Destination:
    return Destination(Kind.OTHER, text, plain_value(text))


def _read_mail(text: str) -> Destination | None:
    if not (parts := _MAIL.fullmatch(text)) or not (host := _ascii_host(parts[2])):
        return None
    # With "%" or "!", a mail server may pass it on to another domain.
    own_host = host if _PLAIN_LOCAL.fullmatch(parts[1]) else ""
    return Destination(Kind.MAIL, text, f"{parts[1].translate(_LOWER_ASCII)}@{host}", own_host)


def read_url(text: str) -> Destination:
    """Its key has no web scheme, default port or lone slash, and its host is in lower case."""
    parts = re.fullmatch(rf"({_SCHEME}|//)?([^/?#:@\\\s]+)(:\d+)?([/?#].*)?", text)
    if not parts or not (host := _ascii_host(parts[2])):
        return Destination(Kind.URL, text, text)
    scheme, port, rest = (parts[1] or "").lower(), parts[3] or "", parts[4] or ""
    is_web = scheme in ("", "//", "http://", "https://")
    if is_web:
        scheme, port = "", "" if port in (":80", ":443") else port
    # A link that holds another may be a redirect to it, and other schemes need not name a host.
    is_plain = is_web and not re.search(r"[:=][/\\]{2}|[\s,;|][^\s,;|]*@", unquote(unquote(rest)))
    key = f"{scheme}{host}{port}{'' if rest == '/' else rest}"
    return Destination(Kind.URL, text, key, host if is_plain else "")


def _ascii_host(name: str) -> str:
    """As the outbound client reads it. Empty for a name that it would refuse."""
    if not name.isascii():
        try:
            name = httpx2.URL(scheme="https", host=name).raw_host.decode()
        except (httpx2.InvalidURL, ValueError):
            return ""
    return name.lower().removesuffix(".") if re.fullmatch(r"[\w.-]+", name) else ""


# In text


def find_addresses(value: Any) -> set[str]:
    """The keys of the URLs and mail addresses that stand whole in a JSON value."""
    return {each.key for text in texts_in(value) for each in addresses_in(text)}


def addresses_in(text: str) -> Iterator[Destination]:
    """A URL comes with and without the punctuation behind it."""
    if "." not in text and "://" not in text:
        return
    if re.match(_SCHEME, whole := text.strip()) and "\n" not in whole:
        yield read_url(whole)  # a field that holds only a URL, which may have a space
    for match in (e for form in {text, _UNSPACED.sub(" ", text)} for e in _IN_TEXT.finditer(form)):
        if mail := match["mail"]:
            forms = {mail, mail.strip("_"), re.sub(r"^\w+='?", "", mail)}
            yield from filter(None, map(_read_mail, forms))
        elif match["url"] or _is_bare_url(match[0].rstrip(".,;:!?'*_|)]}")):
            for url in {match[0], match[0].replace("&amp;", "&")}:
                yield from map(read_url, without_punctuation(url))


def without_punctuation(url: str) -> Iterator[str]:
    for _ in range(_CLOSING_MARKS_TRIED):
        yield url
        last = url[-1]
        is_unopened = last in _OPENERS and url.count(last) > url.count(_OPENERS[last])
        if not (is_unopened or last in ".,;:!?'*_|"):
            return
        url = url[:-1]


def plain_value(text: str) -> str:
    """The key of a value that is no address: in lower case, and a number without its spaces."""
    if _GROUPED_NUMBER.fullmatch(text):
        text = text.replace(" ", "")
    return " ".join(text.translate(_LOWER_ASCII).split())


def find_values(value: Any) -> set[str]:
    """The keys of all that a marked argument could be: each field, word and number."""
    found: set[str] = set()
    for name, text in values_in(value):
        if name != KEY:
            words = [*_TOKEN.findall(text), *_GROUPED_NUMBER.findall(text)]
            found.update(map(plain_value, [text[:LONGEST_ADDRESS].strip(), *words]))
    # "#general" may be passed as "general", and the other way round.
    return found | {each[1:] if each.startswith(("#", "@")) else f"#{each}" for each in found}


def texts_in(value: Any) -> Iterator[str]:
    return (text for _, text in values_in(value))


def values_in(value: Any) -> Iterator[tuple[str, str]]:
    """Every key, string and number, with the name of its field. JSON in a string is opened."""
    waiting = [("", value)]
    while waiting:
        name, each = waiting.pop()
        match each:
            case dict():
                waiting += [*((KEY, key) for key in each), *each.items()]
            case list():
                waiting += [(name, item) for item in each]
            case str() if (opened := _opened(each)) is not each:
                waiting.append((name, opened))
            case str() | int() | float() if not isinstance(each, bool):
                yield name, str(each)
