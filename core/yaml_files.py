"""Reading YAML that a person wrote, and naming a place in it."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from core.db.fields import storable
from core.errors import InvalidInput

MAX_FILE_BYTES = 5_000_000
MAX_KEYS = 500_000
MAX_ALIASED_CHARACTERS = 1_000_000

# A plain space, and those that come along when text is copied from a page or a chat.
_INVISIBLE = " \xa0\u2007\u2009\u200b\u202f\u3000"
_REPLACE_SPACES = "Replace the no-break spaces with plain ones."
_OCTAL_OR_BASE_60 = re.compile(r"\A[-+]?0[0-9]|:")
# What the parser's own words would not give away, by what stands on or above the faulty line.
_USUAL_CAUSES = {
    r"^```": "Remove the ``` lines around it.",
    r"^ *\t": "Indent with spaces, not tabs.",
    f"^ *[{_INVISIBLE[1:]}]|[:-] *[{_INVISIBLE[1:]}]|[{_INVISIBLE[1:]}]\\r?$": _REPLACE_SPACES,
    r"[:-] +\{\{": "Put quotes around a value that starts with {{.",
}

# Keys and list positions, from the top of the file down.
Place = tuple[str | int, ...]


class YamlError(InvalidInput):
    """A fault in a file, at a `line` or else at a `place` that `Document.describe` looks up."""

    def __init__(self, message: str, *place: str | int, line: int | None = None) -> None:
        super().__init__(message)
        self.place, self.line = place, line


class _Loader(yaml.SafeLoader):
    keys_read = 0

    def __init__(self, source: bytes) -> None:
        super().__init__(source)
        # What the aliases read so far stand for, and what each finished anchor does, in characters.
        self._aliased = 0
        self._lengths: dict[str, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        # Ten lines of aliases can stand for gigabytes, which whoever reads the result would walk.
        event, before = self.peek_event(), self._aliased
        node: Any = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._lengths:
                raise _error_at(event, "An alias cannot stand inside the value that it names.")
            self._aliased += self._lengths[event.anchor]
            if self._aliased > MAX_ALIASED_CHARACTERS:
                limit = f"{MAX_ALIASED_CHARACTERS:,} characters"
                raise _error_at(event, f"A file’s aliases may stand for at most {limit} in all.")
        elif event.anchor:
            written = node.end_mark.index - node.start_mark.index
            self._lengths[event.anchor] = written + self._aliased - before
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        # YAML lets the later of two equal keys win, which could drop an approval unseen.
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if not key.style:
                    key.value = key.value.strip(_INVISIBLE)
                if key.value in seen:
                    raise _error_at(key, f"“{key.value}” is written twice.")
                seen.add(key.value)
        return node

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # A short line can merge any number of keys.
        super().flatten_mapping(node)
        self.keys_read += len(node.value)
        if self.keys_read > MAX_KEYS:
            raise _error_at(
                node, f"A file may have at most {MAX_KEYS:,} keys, counting merged ones."
            )

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError):
            raise _error_at(
                node, "This value is not of the type that it claims, or too long."
            ) from None

    def construct_text(self, node: yaml.ScalarNode) -> str:
        # JSON escapes an emoji as two halves.
        halves = str(self.construct_scalar(node)).encode("utf-16", "surrogatepass")
        text = halves.decode("utf-16", "surrogatepass")
        if storable(text) != text:
            raise _error_at(node, "This text holds a NUL, or half of a character.")
        return text

    def construct_number(self, node: yaml.ScalarNode) -> Any:
        if _OCTAL_OR_BASE_60.search(str(self.construct_scalar(node))):
            return node.value
        return yaml.SafeLoader.yaml_constructors[node.tag](self, node)


# Dates, times and postcodes are text here, as they are in JSON.
_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.construct_text)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_text)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_number)


def _error_at(node: Any, message: str) -> YamlError:
    return YamlError(message, line=node.start_mark.line + 1)


@dataclass(frozen=True)
class Document:
    content: Any
    root: yaml.Node | None
    source: bytes

    def line_of(self, place: Place) -> int:
        """The line of `place`, or of as much of it as the file has."""
        node, line = self.root, 0
        for step in place:
            if isinstance(node, yaml.MappingNode):
                children = {str(key.value).lower(): (key, value) for key, value in node.value}
            elif isinstance(node, yaml.SequenceNode):
                children = {str(index): (item, item) for index, item in enumerate(node.value)}
            else:
                break
            if str(step).lower() not in children:
                break
            start, node = children[str(step).lower()]
            line = start.start_mark.line
        return line + 1

    def describe(self, error: YamlError) -> str:
        path = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in error.place)
        line = error.line or self.line_of(error.place)
        where = f"line {line}, {path[1:]}" if path else f"line {line}"
        # YAML takes such a space for part of a value, so the fault shows only later.
        is_spaced = _likely_cause(self.source, line).endswith(_REPLACE_SPACES)
        return f"{where}: {error}" + f" {_REPLACE_SPACES}" * is_spaced


def read_document(source: bytes) -> Document:
    """Parse YAML, keeping each value's line. Raises `YamlError`."""
    if len(source) > MAX_FILE_BYTES:
        raise YamlError(f"A file may have at most {MAX_FILE_BYTES:,} bytes.", line=1)
    try:
        loader = _Loader(source)
        root = loader.get_single_node()
        return Document(loader.construct_document(root) if root else None, root, source)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise YamlError(
            f"This is not YAML: {problem}.{_likely_cause(source, line)}", line=line
        ) from None
    except yaml.reader.ReaderError as error:
        line = source[: error.position].count(b"\n") + 1
        message = "This is not UTF-8 text, or it holds a control character."
        raise YamlError(message, line=line) from None
    except RecursionError:
        raise YamlError("The file is nested too deeply.", line=1) from None


def _likely_cause(source: bytes, line: int) -> str:
    lines = source.decode("utf-8-sig", "replace").split("\n")
    near = "\n".join([lines[0], *lines[max(line - 2, 0) : line]])
    causes = (cause for sign, cause in _USUAL_CAUSES.items() if re.search(sign, near, re.M))
    return f" {next(causes, '')}".rstrip()
