"""Reads a report as a browser would, and checks that it is inert and self-contained."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

HOSTILE = """_</td><img src=x onerror=a()>$\\x${{7*7}}"'&漢"""
TAGS = (
    "html head meta title style body h1 h2 p dl dt dd div main section footer "
    "img details summary table thead tbody tr th td"
)


class ReadPage(HTMLParser):
    """`tables` has each section's rows as text, and `plots` the texts in its plot."""

    def __init__(self, path):
        super().__init__()
        self.tables, self.plots, self.texts, self._tag = {}, {}, [], None
        self.feed(path.read_text(encoding="utf-8"))
        assert all(self.tables[title] for title in self.plots)

    def handle_starttag(self, tag, attributes):
        assert tag in TAGS.split()
        assert {name for name, _ in attributes} <= {"class", "alt", "src", "open"} or tag in ("meta", "html")
        self._tag = tag
        if tag == "tr":
            self._cells = []
        elif tag == "thead":
            self._headings = []
        elif tag == "img":
            svg = base64.b64decode(dict(attributes)["src"].removeprefix("data:image/svg+xml;base64,"))
            texts = ElementTree.fromstring(svg).findall(".//{*}text")
            assert not any(map(len, texts))  # Mathematics comes in parts.
            self.plots[self._title] = [text.text for text in texts]

    def handle_endtag(self, tag):
        self._tag = None
        if tag == "tr" and self._cells:
            self.tables[self._title].append(dict(zip(self._headings, self._cells, strict=True)))

    def handle_data(self, data):
        self.texts.append(data)
        if self._tag == "h2":
            self._title, self.tables[data] = data, []
        elif self._tag in ("th", "td"):
            (self._headings if self._tag == "th" else self._cells).append(data)

    def column(self, title, heading):
        return [float(row[heading].replace(",", "")) for row in self.tables[title]]
