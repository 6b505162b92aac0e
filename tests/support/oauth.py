"""Connecting an OAuth server through Pinkfish's own pages, at a provider that asks nothing."""

from urllib.parse import urlsplit

from django.urls import reverse

from connections.models import Server
from connections.servers import add_server
from core.event_loop import wait_for
from core.outbound import http_client


def oauth_server(owner, url, name="CRM"):
    made = Server(organization=owner.organization, owner=owner, name=name, url=url, auth="oauth")
    return add_server(owner, made, for_everyone=True)


def start(browser, server, **fields):
    return browser.post(reverse("oauth:start", args=[server.slug]), fields)


def approve(started):
    """Visit the provider, and return the path that it sends the browser back to."""
    assert started.status_code == 302, started.text
    answer = wait_for(http_client(follow_redirects=False).get(started.url))
    back = urlsplit(answer.headers["location"])
    return f"{back.path}?{back.query}"


def connect(browser, server, **fields):
    """The whole sign-in. Returns the server's newest connection."""
    finished = browser.get(approve(start(browser, server, **fields)))
    assert finished.status_code == 302, finished.text
    return server.connections.latest("created_at")
