"""A real proxy and a real TLS site on loopback, which the tests pass off as the internet."""

import asyncio
import base64
import ssl
from types import SimpleNamespace

import httpx2
import pytest
from aiohttp import web

from core import addresses, outbound
from core.event_loop import wait_for
from tests.support.certificates import certificate_for_localhost
from tests.support.loopback import serving

PASSWORD = b"Basic " + base64.b64encode(b"pinkfish:s3cret")


async def echo(request):
    if "Upgrade" not in request.headers:
        return web.json_response({"path": request.raw_path, **request.headers})
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    await socket.send_str(request.host)
    await socket.receive()
    return socket


async def relay(source, sink):
    try:
        while data := await source.read(65536):
            sink.write(data)
    finally:
        sink.close()


@pytest.fixture
def network(settings, monkeypatch, tmp_path):
    pem, asked = certificate_for_localhost(tmp_path / "site.pem"), []
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    trusting = ssl.create_default_context(cafile=pem)
    trusting.verify_flags = ssl.VERIFY_DEFAULT
    monkeypatch.setattr(httpx2, "create_ssl_context", lambda: trusting)
    monkeypatch.setattr(outbound, "_pools", {})

    async def tunnel(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        asked.append(head.decode().partition(" HTTP/")[0])
        if PASSWORD not in head:
            writer.write(b"HTTP/1.1 407 Who?\r\nContent-Length: 0\r\n\r\n")
            return writer.close()
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(
            relay(reader, far_writer), relay(far_reader, writer), return_exceptions=True
        )

    async def close():
        proxy.close()
        for pool in outbound._pools.values():
            await pool.close()

    with serving(echo, tls) as origin:
        port = int(origin.rpartition(":")[2])
        proxy = wait_for(asyncio.start_server(tunnel, "127.0.0.1", 0))
        address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        settings.PINKFISH_OUTBOUND_PROXY = f"http://pinkfish:s3cret@{address}"
        settings.PINKFISH_OUTBOUND_ALLOW = []
        yield SimpleNamespace(asked=asked, port=port, host=f"localhost:{port}", proxy=address)
        wait_for(close())


@pytest.fixture
def site_is_public(monkeypatch):
    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.1")


def get(host):
    return wait_for(outbound.http_client().get(f"https://{host}/a%2Fb?q=%20")).json()


def test_the_proxy_is_given_the_checked_address_and_tls_still_checks_the_name(
    network, site_is_public
):
    seen = get(network.host)
    assert network.asked == [f"CONNECT 127.0.0.1:{network.port}"]
    assert (seen["Host"], seen["path"]) == (network.host, "/a%2Fb?q=%20")
    assert "proxy-authorization" not in map(str.lower, seen)
    with pytest.raises(httpx2.ConnectError, match="TLS certificate"):
        get(f"127.0.0.1:{network.port}")


def test_a_websocket_goes_through_the_proxy(network, site_is_public):
    async def greeting():
        async with outbound.websocket(f"wss://{network.host}/", max_bytes=100) as socket:
            return await socket.receive_str()

    assert wait_for(greeting()) == network.host
    assert network.asked == [f"CONNECT 127.0.0.1:{network.port}"]


def test_a_private_address_never_goes_to_the_proxy(network, settings):
    for host in (network.host, network.proxy):
        with pytest.raises(outbound.BlockedAddress):
            get(host)
    settings.PINKFISH_OUTBOUND_ALLOW = ["localhost"]
    assert get(network.host)["Host"] == network.host
    assert network.asked == []


def test_the_proxy_resolves_only_the_domains_that_the_operator_lists(network, settings):
    settings.PINKFISH_OUTBOUND_PROXY_DOMAINS = ["host", "*"]
    with pytest.raises(outbound.BlockedAddress):
        get(network.host)
    settings.PINKFISH_OUTBOUND_PROXY_DOMAINS = ["LocalHost"]
    assert get(network.host)["Host"] == network.host
    assert network.asked == [f"CONNECT {network.host}"]


def test_a_proxys_refusal_is_a_request_that_was_never_sent(network, site_is_public, settings):
    settings.PINKFISH_OUTBOUND_PROXY = f"http://pinkfish:wrong@{network.proxy}"
    with pytest.raises(httpx2.ConnectError, match="proxy answered HTTP 407") as failure:
        get(network.host)
    assert "wrong" not in str(failure.value)


def test_a_domain_listed_for_the_proxy_opens_no_private_host_to_a_chosen_url(network, settings):
    settings.PINKFISH_OUTBOUND_PROXY_DOMAINS, settings.PINKFISH_FETCH_ALLOW = ["localhost"], []
    client = outbound.http_client(allow=addresses.AllowList.FETCH)
    with pytest.raises(outbound.BlockedAddress, match="PINKFISH_FETCH_ALLOW"):
        wait_for(client.get(f"https://{network.host}/"))
    assert network.asked == []
    settings.PINKFISH_FETCH_ALLOW = ["localhost"]
    assert wait_for(client.get(f"https://{network.host}/")).is_success
