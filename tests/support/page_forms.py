"""The forms of a page, as a browser would send them."""

from dataclasses import dataclass

from lxml import html


@dataclass
class PageForm:
    action: str
    element: html.FormElement

    def values(self):
        values = {}
        for name, value in self.element.form_values():
            values.setdefault(name, []).append(value or "")
        return values

    def send(self, client, **typed):
        headers = {"HX-Request": "true"} if self.element.get("hx-post") else {}
        return client.post(self.action, self.values() | typed, headers=headers)


def forms_of(response):
    """Those that post."""
    if b"<form" not in response.getvalue():
        return []
    path = response.request["PATH_INFO"]
    return [
        PageForm(each.get("hx-post") or each.get("action") or path, each)
        for each in html.fromstring(response.text).iter("form")
        if each.get("hx-post") or each.method == "POST"
    ]


def form_of(response, action=None):
    """The one that posts to `action`, or else to the page's own address."""
    action = action or response.request["PATH_INFO"]
    return next(each for each in forms_of(response) if each.action == action)
