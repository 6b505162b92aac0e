"""Reading URLs and mail addresses, and finding them, generously, in any text or JSON value."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any
from urllib.parse import parse_qsl, unquote

import httpx2

LONGEST_ADDRESS = 8_000

SCHEME = r"[a-zA-Z][a-zA-Z0-9+.-]{0,30}://"
_HOST = r"(?:[^\W_][\w-]{0,62}\.){1,20}[^\W_][\w-]{0,62}"
# To the next space, quotation mark or Markdown link's target. An apostrophe may be part of a URL.
_REST = r"""(?:(?!\]\()[^\s<>"`“”‘’«»、。，（）「」])"""  # noqa: RUF001
_LOCAL = r"\w[\w.+'=%!&#$~-]{0,127}"
_IN_TEXT = re.compile(
    rf"(?P<url>(?<='){SCHEME}[^\s']+|(?<![a-zA-Z]){SCHEME}{_REST}+)"
    rf"|(?<![\w.+-])(?:(?P<mail>{_LOCAL}@{_HOST})"
    rf"|(?<![@/])(?P<bare>{_HOST}(?::\d+)?(?:[/?](?:(?!'[\s,)}}]){_REST})*)?)(?![\w@]))"
)
_MAIL = re.compile(rf"({_LOCAL})@({_HOST})\.?")
_PLAIN_LOCAL = re.compile(r"[\w.+'-]+")
_BARE = re.compile(rf"{_HOST}\.?(?::\d*)?(?:[/?#]\S*)?")
# No top-level domain is spelt like these.
FILE_NAME = re.compile(
    r"[\w .()-]*\.(?:pdf|docx?|xlsx?|pptx?|[ct]sv|txt|json|ya?ml|xml|html?"
    r"|png|jpe?g|gif|svg|log|js)",
    re.IGNORECASE,
)
# These are top-level domains too, so they are files only where a host is not expected.
_MAYBE_FILE = re.compile(r"[\w .()-]*\.(?:md|py|ts|css|zip|gz)", re.IGNORECASE)
# Scripts that put no space around an address.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u2e80-\ud7ff]")
_FORM = re.compile(r"[\w.%\[\]-]+=[^\s&]*(?:&[\w.%\[\]-]+=[^&\n]*)*")
_TOKEN = re.compile(r"[#@+]?\w+(?:[-.+/@:=']+\w+)*")
_GROUPED_NUMBER = re.compile(r"(?<![\w+])(?:\+|[A-Z]{2})?\d+(?: (?:\d+|[A-Z\d]{4})\b){1,12}")
_OPENERS = {")": "(", "]": "[", "}": "{"}
_CLOSING_MARKS_TRIED = 8
_LOWER_ASCII = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")
KEY = "\0"  # what `values_in` gives as the field of a key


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


def is_bare_url(text: str) -> bool:
    """Whether it begins with a host: a name that is no file's or number, or an IPv4 address."""
    if not _BARE.fullmatch(text) or FILE_NAME.fullmatch(text) or _MAYBE_FILE.fullmatch(text):
        return False
    labels = re.split(r"[:/?#]", text)[0].rstrip(".").split(".")
    return labels[-1][0].isalpha() or len(labels) == 4


def read_mail(text: str) -> Destination | None:
    if not (parts := _MAIL.fullmatch(text)) or not (host := _ascii_host(parts[2])):
        return None
    # With "%" or "!", a mail server may pass it on to another domain.
    own_host = host if _PLAIN_LOCAL.fullmatch(parts[1]) else ""
    return Destination(Kind.MAIL, text, f"{parts[1].translate(_LOWER_ASCII)}@{host}", own_host)


def read_url(text: str) -> Destination:
    """Its key has no web scheme, default port or lone slash, and its host is in lower case."""
    parts = re.fullmatch(rf"({SCHEME}|//)?([^/?#:@\\\s]+)(:\d+)?([/?#].*)?", text)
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
    if re.match(SCHEME, whole := text.strip()) and "\n" not in whole:
        yield read_url(whole)  # a field that holds only a URL, which may have a space
    for match in (e for form in {text, _UNSPACED.sub(" ", text)} for e in _IN_TEXT.finditer(form)):
        if mail := match["mail"]:
            forms = {mail, mail.strip("_"), re.sub(r"^\w+='?", "", mail)}
            yield from filter(None, map(read_mail, forms))
        elif match["url"] or is_bare_url(match[0].rstrip(".,;:!?'*_|)]}")):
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
            case str() if (opened := open_text(each)) is not each:
                waiting.append((name, opened))
            case str() | int() | float() if not isinstance(each, bool):
                yield name, str(each)


def open_text(text: str, is_form: bool = False) -> Any:
    """The JSON or the form that a string holds, or else the string. A repeated key keeps all."""
    if text.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            return json.loads(text, strict=False, object_pairs_hook=_keep_repeats)
    return _keep_repeats(parse_qsl(text)) if is_form and _FORM.fullmatch(text) else text


def _keep_repeats(pairs: list[tuple[str, Any]]) -> Any:
    whole = dict(pairs)
    return whole if len(whole) == len(pairs) else [{name: value} for name, value in pairs]
