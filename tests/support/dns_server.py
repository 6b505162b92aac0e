"""A name server on loopback, which publishes the DKIM key of each domain that it has signed for."""

import socketserver
import threading
from base64 import b64encode
from email.utils import parseaddr
from functools import cache

import dkim
import dns.message
import dns.rcode
import dns.resolver
import dns.rrset
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import rsa


@cache
def key_pair():
    key = rsa.generate_private_key(65537, 2048)
    private = key.private_bytes(
        formats.Encoding.PEM, formats.PrivateFormat.TraditionalOpenSSL, formats.NoEncryption()
    )
    public = key.public_key().public_bytes(
        formats.Encoding.DER, formats.PublicFormat.SubjectPublicKeyInfo
    )
    return private, b64encode(public).decode()


class DnsServer(socketserver.UDPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.keys, self.asked, self.is_failing = {}, [], False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def resolver(self):
        made = dns.resolver.Resolver(configure=False)
        made.port = self.server_address[1]
        made.nameservers = ["127.0.0.1"]
        return made

    def sign(self, message, domain=None, **options):
        """The mail's bytes with one more signature, by default of its author's domain."""
        raw = message if isinstance(message, bytes) else message.as_bytes()
        domain = domain or parseaddr(message["From"])[1].rpartition("@")[2].lower()
        private, public = key_pair()
        self.keys[f"one._domainkey.{domain}."] = public
        signature = dkim.sign(raw, b"one", domain.encode(), private, **options)
        return signature.replace(b"\r\n", b"\n") + raw

    def finish_request(self, request, peer):
        query = dns.message.from_wire(request[0])
        answer, name = dns.message.make_response(query), query.question[0].name
        self.asked.append(str(name))
        if self.is_failing:
            answer.set_rcode(dns.rcode.SERVFAIL)
        elif key := self.keys.get(str(name)):
            text = f'"v=DKIM1; k=rsa; p={key[:200]}" "{key[200:]}"'
            answer.answer.append(dns.rrset.from_text(name, 60, "IN", "TXT", text))
        else:
            answer.set_rcode(dns.rcode.NXDOMAIN)
        request[1].sendto(answer.to_wire(), peer)
