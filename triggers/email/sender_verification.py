"""Whether a mail comes from the domain in its From header, by DKIM or by a mail service's word.

A pass counts only for that domain, since anyone can pass SPF and DKIM for a domain of their own.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any

from core.errors import OperationFailed
from triggers.email.reading import MAX_HEADER_CHARACTERS, Mail

MAX_SIGNATURES = 5
DNS_SECONDS = 5

Header = tuple[str, Any]

# A signature covers the last header of a name, and a reader takes the first.
_SINGLE_HEADERS = (b"subject", b"message-id", b"content-type", b"content-transfer-encoding")
# It signs beside the author, and only for a From that its customer has proved to be theirs.
_AMAZON_SES = "amazonses.com"


class DkimKeyUnavailable(OperationFailed):
    """DNS gave no answer about a signature's key, so the mail may yet prove genuine."""


def is_verified(mail: Mail) -> bool:
    """Whether the mail is from its sender's domain. May ask DNS; raises `DkimKeyUnavailable`."""
    return bool(mail.sender) and (
        mail.is_vouched_for or _has_valid_signature(mail.raw, _domain(mail.sender))
    )


def service_verified_sender(
    service: str, posted: Mapping[str, Any], message: Any, sender: str
) -> bool:
    """Whether the service reports an SPF or DKIM pass for `sender`. `message` is anymail's."""
    author, envelope = _domain(sender), message.envelope_sender or ""
    added = _added_by_service(message)
    if service == "sendgrid":
        signers = re.findall(r"@([\w.-]+) : pass\b", posted.get("dkim", "").lower())
        spf_holds = posted.get("SPF", "").lower() == "pass"
    elif service == "postmark":
        # SpamAssassin's rules. The first is for a valid signature of the author's domain.
        tests = _header_values(added, "x-spam-tests")
        signers = [author] if _all_contain(tests, "dkim_valid_au") else []
        spf_holds = _all_contain(tests, "spf_pass")
    elif service == "mailgun":
        if reports := _mailgun_reports(added):
            # A report quotes the envelope, whose sender could write a result into it.
            is_plain = not re.search(r'[;()"]', envelope)
            return is_plain and all(_report_passes(each, author, envelope) for each in reports)
        # This does not say which signature passed, so each must speak for the author.
        signers = [
            _signing_domain(each) for each in _header_values(message.raw_items(), "dkim-signature")
        ]
        is_authors = all(each == _AMAZON_SES or _domains_align(each, author) for each in signers)
        if not (
            is_authors
            and _all_contain(_header_values(added, "x-mailgun-dkim-check-result"), "pass")
        ):
            signers = []
        spf_holds = _all_contain(_header_values(added, "x-mailgun-spf"), "pass")
    else:
        return False
    passed = [*signers, _domain(envelope)] if spf_holds else signers
    return any(_domains_align(each, author) for each in passed)


def _has_valid_signature(raw: bytes, author: str) -> bool:
    # Imported here, since most installs never need it.
    import dkim

    # dkimpy and Python's parser would not agree on where such headers end.
    if re.search(rb"\r(?!\n)|\nFrom ", re.split(rb"\r?\n\r?\n", raw, maxsplit=1)[0]):
        return False
    try:
        checker = dkim.DKIM(raw)
    except (dkim.DKIMException, IndexError):
        return False
    counts = Counter(name.lower() for name, _ in checker.headers)
    if any(counts[name] > 1 for name in _SINGLE_HEADERS):
        return False
    signatures = [value for name, value in checker.headers if name.lower() == b"dkim-signature"]
    own = [
        position
        for position, value in enumerate(signatures)
        if len(value) <= MAX_HEADER_CHARACTERS
        and _domains_align(_signing_domain(value.decode("latin-1").lower()), author)
    ]
    outage = None
    for position in own[:MAX_SIGNATURES]:
        try:
            # dkimpy raises more than its own errors on a malformed signature or key.
            with suppress(dkim.DKIMException, AssertionError, LookupError, TypeError, ValueError):
                tags, covered, _ = checker.verify_headerprep(position)
                # With l=, anyone could add to the text. SHA-1 was withdrawn by RFC 8301.
                is_whole = b"l" not in tags and tags[b"a"] != b"rsa-sha1"
                is_whole &= all(name in covered for name in (b"from", b"subject") if counts[name])
                is_authors = _domains_align(tags[b"d"].decode().lower(), author)
                if is_whole and is_authors and checker.verify(position, _fetch_key):
                    return True
        except DkimKeyUnavailable as error:
            outage = error
    if outage:
        raise outage
    return False


def _fetch_key(name: bytes, timeout: float) -> bytes | None:
    """A DKIM key from DNS. dkimpy's own look-up takes a failing name server for a missing key."""
    # Imported here, since most installs never need it.
    import dns.exception
    import dns.resolver

    try:
        answer = dns.resolver.resolve(name.decode(), "TXT", lifetime=DNS_SECONDS)
    except (
        dns.exception.Timeout,
        dns.resolver.NoNameservers,
        dns.resolver.NoResolverConfiguration,
    ):
        raise DkimKeyUnavailable from None
    except dns.exception.DNSException:
        return None
    return b"".join(answer[0].strings)


def _added_by_service(message: Any) -> list[Header]:
    """The headers above the service's "Received: from". All that the sender wrote is below it."""

    def is_above(header: Header) -> bool:
        return not re.match(r"received:\s*from\b", "{}:{}".format(*header), re.IGNORECASE)

    return list(takewhile(is_above, message.raw_items()))


def _mailgun_reports(headers: Iterable[Header]) -> list[str]:
    reports = _header_values(headers, "authentication-results")
    return [each for each in reports if re.match(r"\s*[\w.-]+\.mailgun\.org\s*;", each)]


def _report_passes(report: str, author: str, envelope: str) -> bool:
    results = re.sub(r'"[^"]*"|\([^()]*\)', " ", report)
    passed = re.findall(r";\s*dkim=pass\s[^;]*?\bheader\.[di]=(?:[^\s;@]*@)?([\w.-]+)", results)
    if re.search(r";\s*spf=pass\b", results):
        passed.append(_domain(envelope))
    return any(_domains_align(each, author) for each in passed)


def _header_values(headers: Iterable[Header], header: str) -> list[str]:
    found = (value for name, value in headers if name.lower() == header)
    return [str(value)[:MAX_HEADER_CHARACTERS].lower() for value in found]


def _all_contain(values: Iterable[str], word: str) -> bool:
    """A sender may add a header of the same name, which must not outvote the service's."""
    return {word in re.split(r"[\s,]+", each) for each in values} == {True}


def _signing_domain(signature: str) -> str:
    found = re.search(r"(?:^|;)\s*d\s*=\s*([\w.-]+)", signature)
    return found[1] if found else ""


def _domain(address: str) -> str:
    return address.lower().rpartition("@")[2]


def _domains_align(one: str, other: str) -> bool:
    shorter, longer = sorted((one, other), key=len)
    return bool(shorter) and f".{longer}".endswith(f".{shorter}")
