import asyncio
import gzip

import httpx2
import pytest
from aiohttp import web

from core.addresses import may_connect
from core.event_loop import wait_for
from core.outbound import BlockedAddress, ResponseTooLarge, http_client, websocket
from tests.support.loopback import serving


async def site(request):
    match request.path:
        case "/redirect":
            return web.Response(status=307, headers={"Location": request.query["to"]})
        case "/zeros":
            body = gzip.compress(bytes(int(request.query["size"])))
            return web.Response(body=body, headers={"Content-Encoding": "gzip"})
        case "/silent":
            await asyncio.Event().wait()
    seen = {
        "headers": {name.lower(): value for name, value in request.headers.items()},
        "port": request.transport.get_extra_info("peername")[1],
        "body": await request.text(),
    }
    return web.json_response(seen, headers={"Set-Cookie": "session=first"})


@pytest.fixture(scope="module")
def origin():
    with serving(site) as address:
        yield address


@pytest.fixture(scope="module")
def other_origin():
    with serving(site) as address:
        yield address


def fetch(url, content=None, **options):
    async def send():
        async with http_client(**options) as client:
            return await client.request("POST" if content else "GET", url, content=content)

    return wait_for(send())


@pytest.mark.parametrize(
    "address",
    [
        *["127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254"],
        *["100.64.0.1", "192.0.0.192", "168.63.129.16", "224.0.0.1", "255.255.255.255"],
        *["::1", "::", "fe80::1%eth0", "fd00:ec2::254", "fec0::1", "ff02::1", "::10.0.0.1"],
        *["::ffff:127.0.0.1", "64:ff9b::a9fe:a9fe", "64:ff9b:1::1", "2002:7f00:1::", "2001::1"],
    ],
)
def test_addresses_that_are_not_public_are_refused(settings, address):
    settings.PINKFISH_OUTBOUND_ALLOW = []
    assert not may_connect("example.com", address)


@pytest.mark.parametrize(
    "address", ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]
)
def test_public_addresses_are_allowed(settings, address):
    settings.PINKFISH_OUTBOUND_ALLOW = []
    assert may_connect("example.com", address)


def test_the_operator_allows_hosts_and_networks(settings):
    settings.PINKFISH_OUTBOUND_ALLOW = ["CRM.internal", " 10.1.0.0/16", "[::1]"]
    assert may_connect("crm.internal.", "192.168.0.9")
    assert may_connect("wiki.internal", "10.1.2.3")
    assert may_connect("::1", "::1")
    assert not may_connect("wiki.internal", "10.2.0.1")
    assert not may_connect("not-crm.internal", "192.168.0.9")


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "127.1", "2130706433", "0x7f.0.0.1", "[::ffff:127.0.0.1]"]
)
def test_loopback_is_refused_however_it_is_spelled(settings, origin, host):
    assert fetch(origin).status_code == 200
    settings.PINKFISH_OUTBOUND_ALLOW = []
    with pytest.raises(BlockedAddress, match="PINKFISH_OUTBOUND_ALLOW"):
        fetch(origin.replace("127.0.0.1", host))


def test_each_redirect_is_checked(settings, origin, other_origin):
    settings.PINKFISH_OUTBOUND_ALLOW = ["localhost"]
    by_name = origin.replace("127.0.0.1", "localhost")
    assert fetch(f"{by_name}/redirect?to=/").status_code == 200
    with pytest.raises(BlockedAddress):
        fetch(f"{by_name}/redirect?to={other_origin}")


def test_credentials_follow_a_redirect_only_within_the_origin(origin, other_origin):
    keys = {"authorization": "Bearer secret", "x-api-key": "secret"}
    within = fetch(f"{origin}/redirect?to=/", headers=keys)
    away = fetch(f"{origin}/redirect?to={other_origin}", headers=keys)
    back = fetch(f"{origin}/redirect?to={other_origin}/redirect?to={origin}", headers=keys)
    assert keys.items() <= within.json()["headers"].items()
    assert "secret" not in away.text + back.text


def test_a_body_is_not_sent_on_to_another_origin(origin, other_origin):
    assert fetch(f"{origin}/redirect?to=/", content="secret").json()["body"] == "secret"
    with pytest.raises(httpx2.RemoteProtocolError, match="another site"):
        fetch(f"{origin}/redirect?to={other_origin}", content="secret")


def test_the_size_limit_counts_decompressed_bytes(origin):
    assert fetch(f"{origin}/zeros?size=100000", max_bytes=100_000).content == bytes(100_000)
    with pytest.raises(ResponseTooLarge):
        fetch(f"{origin}/zeros?size=100001", max_bytes=100_000)


def test_clients_share_sockets_but_not_cookies():
    with serving(site) as origin:
        first, second = fetch(origin).json(), fetch(origin).json()
    assert first["port"] == second["port"]
    assert "cookie" not in second["headers"]


def test_two_hundred_requests_can_be_open_at_once():
    everyone = asyncio.Barrier(200)

    async def meet(request):
        await everyone.wait()
        return web.Response(text="met")

    async def crowd(url):
        return await asyncio.gather(*(http_client().get(url) for _ in range(200)))

    with serving(meet) as url:
        assert {answer.text for answer in wait_for(crowd(url))} == {"met"}


def test_failures_are_httpx_errors_that_do_not_quote_the_query(origin):
    with serving(site) as closed:
        pass
    for url, kind in [
        (f"{origin}/silent?key=secret", httpx2.ReadTimeout),
        (f"{closed}/?key=secret", httpx2.ConnectError),
        ("file:///notes.txt?key=secret", httpx2.UnsupportedProtocol),
    ]:
        with pytest.raises(kind) as failure:
            fetch(url, timeout=httpx2.Timeout(5, read=0.05))
        assert "secret" not in str(failure.value)


def test_websocket_is_behind_the_guard_and_follows_no_redirect(origin, other_origin, settings):
    async def dial():
        async with websocket(f"{origin}/redirect?to={other_origin}", max_bytes=100):
            pass

    with pytest.raises(httpx2.RemoteProtocolError, match="redirects its WebSocket"):
        wait_for(dial())
    settings.PINKFISH_OUTBOUND_ALLOW = []
    with pytest.raises(BlockedAddress):
        wait_for(dial())
