"""A page's forms, as a browser without JavaScript reads and sends them."""

from dataclasses import dataclass, field
from html.parser import HTMLParser
from urllib.parse import urlencode, urljoin


@dataclass
class Form:
    action: str
    fields: dict[str, str] = field(default_factory=dict)

    def send(self, client, **typed):
        data, headers = self.fields | typed, {"Accept": "text/html"}
        if any(hasattr(value, "read") for value in data.values()):
            return client.post(self.action, data, headers=headers)
        kind = "application/x-www-form-urlencoded"
        return client.post(self.action, urlencode(data), kind, headers=headers)


class _Reader(HTMLParser):
    def __init__(self, address):
        super().__init__()
        self.address, self.forms = address, []
        self.form = self.select = self.textarea = None

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        name, value = attrs.get("name"), attrs.get("value") or ""
        if tag == "form" and ("hx-post" in attrs or attrs.get("method", "").lower() == "post"):
            self.form = Form(urljoin(self.address, attrs.get("hx-post") or attrs.get("action")))
            self.forms.append(self.form)
        elif self.form is None:
            return
        elif tag == "input" and name and attrs.get("type") != "file":
            if attrs.get("type") not in ("checkbox", "radio"):
                self.form.fields[name] = value
            elif "checked" in attrs:
                self.form.fields[name] = value or "on"
        elif tag == "select":
            self.select = name
        elif tag == "option" and self.select:
            if "selected" in attrs or self.select not in self.form.fields:
                self.form.fields[self.select] = value
        elif tag == "textarea" and name:
            self.textarea, self.form.fields[name] = name, ""

    def handle_data(self, data):
        if self.textarea:
            self.form.fields[self.textarea] += data.removeprefix("\n")

    def handle_endtag(self, tag):
        if tag in ("form", "select", "textarea"):
            setattr(self, tag, None)


def forms_on(response):
    """The forms of a page or dialog that post."""
    if response.streaming or "text/html" not in response.get("Content-Type", ""):
        return []
    reader = _Reader(response.wsgi_request.get_full_path())
    reader.feed(response.content.decode())
    return reader.forms


def form_at(client, path, action=None):
    """The form that `path` shows and that posts to `action`, by default to `path` itself."""
    return next(form for form in forms_on(client.get(path)) if form.action == (action or path))
