"""Strict YAML: typed values out, or one message with the file, the line and a suggestion.

A scalar is read by the type that is wanted, never by YAML's own guess, so `off`, `1e-3`, `007`
and `12:30` mean what they look like.
"""

import dataclasses
import math
import re
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import msgspec
import yaml

from monitor.credentials import Secret
from monitor.errors import InputError, suggest
from monitor.stream.durations import parse_duration

T = TypeVar("T")
MAX_BYTES = 4 * 2**20
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _number(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def _whole(text: str) -> int:
    if not (value := _number(text)).is_integer():
        raise ValueError(text)
    return int(value)


def _duration(text: str) -> timedelta:
    return timedelta(microseconds=parse_duration(text) / 1000)


# In the order in which the members of a union are tried.
_SCALARS: dict[Any, tuple[str, Callable[[str], Any]]] = {
    int: ("a whole number", _whole),
    float: ("a number", _number),
    bool: ("true or false", lambda text: _FLAGS[text.lower()]),
    timedelta: ("a duration such as 30s, 5m or 7d", _duration),
    Path: ("a path", Path),
    str: ("text", str),
}


@dataclass(frozen=True, slots=True)
class Place:
    """A node of the document, and the way to it."""

    file: Path
    node: yaml.Node
    keys: tuple[str, ...] = ()
    line: int = 1

    def error(self, message: str) -> InputError:
        within = f"{'.'.join(self.keys)}: " if self.keys else ""
        return InputError(f"{self.file}:{self.line}: {within}{message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give this place to an error raised within."""
        try:
            yield
        except InputError as error:
            raise self.error(str(error)) from None

    @property
    def empty(self) -> bool:
        return self.node.tag.endswith(":null")

    def entries(self, allowed: Iterable[str] | None = None) -> dict[str, "Place"]:
        """Return a mapping's values by key, with those that `<<` merges in."""
        if self.empty:
            return {}
        if not isinstance(self.node, yaml.MappingNode):
            raise self.error(f"expected `key: value` settings, found {self._found()}")
        merged: dict[str, Place] = {}
        own: dict[str, Place] = {}
        for key, value in self.node.value:
            here = Place(self.file, value, self.keys, key.start_mark.line + 1)
            if not isinstance(key, yaml.ScalarNode):
                raise here.error("a key that starts with { or [ needs quotes")
            if key.value == "<<":
                for base in reversed(here._items()):
                    merged |= base.entries(allowed)
            elif key.value in own:
                raise here.error(f"{key.value!r} is already set on line {own[key.value].line}")
            elif allowed is not None and key.value not in allowed:
                raise here.error(f"unknown key {key.value!r}; {suggest(key.value, allowed)}")
            else:
                own[key.value] = dataclasses.replace(here, keys=(*self.keys, key.value))
        return merged | own

    def build(self, record: type[T], entries: Mapping[str, "Place"], **given: Any) -> T:
        """Make a dataclass or struct from those of the entries that are its fields."""
        hints, values = get_type_hints(record), {}
        for key, (name, required) in fields(record).items():
            if name in given:
                values[name] = given[name]
            elif key in entries and (required or not entries[key].empty):
                values[name] = entries[key].read(hints[name])
            elif required:
                raise self.error(f"{key!r} is required")
        try:
            return record(**values)
        except InputError as error:
            named = (entries[word] for word in re.findall(r"\w+", str(error)) if word in entries)
            line = next(named, self).line
            raise dataclasses.replace(self, line=line).error(str(error)) from None

    def read(self, wanted: Any) -> Any:
        """Convert this node to a type, or to the first member of a union that fits its shape."""
        union = get_origin(wanted) in (typing.Union, types.UnionType)
        members = [m for m in (get_args(wanted) if union else [wanted]) if m is not type(None)]
        if self.empty and not self.node.value:
            raise self.error("a value is required")
        if isinstance(self.node, yaml.ScalarNode) and (scalars := _scalars(members)):
            return self._scalar(scalars)
        for member in members:
            if _is_mapping(member) and isinstance(self.node, yaml.MappingNode):
                return self._mapping(member)
            if _is_list(member) and not isinstance(self.node, yaml.MappingNode):
                return self._list(member)
        raise self._mismatch(members)

    def _scalar(self, members: list[Any]) -> Any:
        text = self.node.value
        words = {str(word): word for m in members if m not in _SCALARS for word in get_args(m)}
        if text in words:
            return words[text]
        for kind, (_, parse) in _SCALARS.items():
            if kind in members:
                try:
                    value = parse(text)
                except (ValueError, KeyError, OverflowError):
                    continue
                return self.file.parent / value.expanduser() if kind is Path else value
        if words and not _SCALARS.keys() & members:
            raise self.error(f"unknown value {text!r}; {suggest(text, words)}")
        raise self._mismatch(members)

    def _mapping(self, wanted: Any) -> Any:
        if get_origin(wanted) is None:
            return self.build(wanted, self.entries(fields(wanted)))
        return {key: place.read(get_args(wanted)[1]) for key, place in self.entries().items()}

    def _list(self, wanted: Any) -> Any:
        items, kinds = self._items(), get_args(wanted)
        if len(kinds) == 1 or kinds[1] is ...:
            kinds = kinds[:1] * len(items)
        if len(items) != len(kinds):
            raise self.error(f"expected a list of {len(kinds)}, found {len(items)}")
        values = [item.read(kind) for item, kind in zip(items, kinds, strict=True)]
        return values if get_origin(wanted) is list else tuple(values)

    def _items(self) -> list["Place"]:
        """Return the items of a list. A lone value is a list of one."""
        nodes = self.node.value if isinstance(self.node, yaml.SequenceNode) else [self.node]
        return [Place(self.file, node, self.keys, node.start_mark.line + 1) for node in nodes]

    def _found(self) -> str:
        if isinstance(self.node, yaml.ScalarNode):
            return repr(self.node.value[:60])
        if isinstance(self.node, yaml.SequenceNode):
            return "a list"
        return "a mapping (text that holds { or `: ` needs quotes)"

    def _mismatch(self, members: list[Any]) -> InputError:
        # What was found is not shown where it may be a secret.
        if any(Secret in (member, *get_args(member)) for member in members):
            return self.error("a secret is not written here: give {file: PATH} or {env: NAME}")
        return self.error(f"expected {' or '.join(map(_describe, members))}, found {self._found()}")


def fields(record: Any) -> dict[str, tuple[str, bool]]:
    """For each key of a dataclass or struct, give its field and whether it is required."""
    if issubclass(record, msgspec.Struct):
        return {f.encode_name: (f.name, f.required) for f in msgspec.structs.fields(record)}
    return {
        field.name: (field.name, field.default is field.default_factory is dataclasses.MISSING)
        for field in dataclasses.fields(record)
        if field.init
    }


def _scalars(members: list[Any]) -> list[Any]:
    return [member for member in members if member in _SCALARS or get_origin(member) is Literal]


def _is_mapping(kind: Any) -> bool:
    return not _scalars([kind]) and issubclass(get_origin(kind) or Mapping, Mapping)


def _is_list(kind: Any) -> bool:
    return not _scalars([kind]) and not _is_mapping(kind)


def _describe(kind: Any) -> str:
    if kind in _SCALARS:
        return _SCALARS[kind][0]
    if get_origin(kind) is Literal:
        return " or ".join(map(str, get_args(kind)))
    if _is_list(kind):
        return "a list"
    return "a mapping" if get_origin(kind) else f"a mapping with {', '.join(fields(kind))}"


def open_document(file: Path) -> Place:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{file}: a configuration is at most {MAX_BYTES >> 20} MiB")
        node = yaml.compose(content, yaml.SafeLoader)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(file, error) from None
    except yaml.YAMLError:
        raise InputError(f"{file}: this is not text; save the configuration as UTF-8") from None
    if node is None:
        raise InputError(f"{file}: the file is empty; it needs at least `streams:`")
    return Place(file, node)


def _syntax_error(file: Path, error: yaml.MarkedYAMLError) -> InputError:
    # PyYAML's own message quotes the line, which may hold a password.
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    problem = " ".join(filter(None, [error.context, error.problem]))
    if "'\\t'" in problem:
        problem = "indent with spaces, not tabs"
    elif "alias" in problem:
        problem = "an unknown alias; text that starts with * needs quotes"
    return InputError(f"{file}:{line}: not valid YAML: {problem}")
