"""Reads the values that models write (JSON, Python literals, Gemma's notation), and writes JSON.

One reader serves all three, since models mix them. Nothing is evaluated, numbers keep every digit,
and nesting uses no recursion.
"""

import json
import re
import sys
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from xg2jax.formats.cursor import WHITESPACE, Cursor, CutOffError, MalformedError, Reading
from xg2jax.frontends.json_schema.fitting import Bare, Numeral, Value
from xg2jax.frontends.json_schema.styles import GEMMA_QUOTE
from xg2jax.grammar.codepoints import join_surrogates

QUOTES = ('"', "'")

_CLOSERS = {"{": "}", "[": "]", "(": ")"}
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None, "nil": None}
_ESCAPES = dict(zip("\"'\\/bfnrtav", "\"'\\/\b\f\n\r\t\a\v", strict=True)) | {"\n": ""}
_ESCAPE = re.compile(
    r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-7]{1,3}|N\{[\w -]+\}|.)", re.S
)
_JSON_ESCAPE = re.compile(r"""\\(u[0-9a-fA-F]{4}|["'\\/bfnrt])""")
_WINDOWS_PATH = re.compile(r"(?:[A-Za-z]:|\.{1,2})\\[^\\]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_WORD = re.compile(r"[\w.+-]*")
_KEYWORD = re.compile(r"""[^\s"'()\[\]{},=]*""")
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_DECIMAL = re.compile(r"(?:\+|(-))?(?=\.?[0-9])([0-9]*)(?:(\.)([0-9]*))?([eE][+-]?[0-9]+)?")
_OTHER_BASE = re.compile(r"[+-]?0(?:x[0-9a-f]{1,256}|o[0-7]{1,256}|b[01]{1,1024})", re.I)


class Notation(NamedTuple):
    """What sets a notation apart. All of them take Python's constants, quotes and tuples."""

    python_escapes: bool = False
    """Double-quoted strings have Python's escapes, as single-quoted ones always do."""
    bare_key: re.Pattern[str] | None = None
    bare_value: re.Pattern[str] | None = None
    joiners: tuple[str, ...] = (":",)


JSON = Notation()
PYTHON = Notation(python_escapes=True)
GEMMA = Notation(False, re.compile(r"[^:{}<]*"), re.compile(r"[^,{}\[\]<]*"))
LOOSE_GEMMA = GEMMA._replace(bare_key=re.compile(r"[^:={}<]*"), joiners=(":", "="))
"""Gemma as it slips into Python's spelling."""
_GEMMA_KEYWORDS = LOOSE_GEMMA._replace(bare_value=re.compile(r"[^,{}\[\]<)]*"))


def json_string(text: str) -> str:
    """`text` as a JSON string that can be encoded: only lone surrogates are left escaped."""
    spelled = json.dumps(text, ensure_ascii=False)
    return _SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", spelled)


def json_text(value: Value) -> str:
    """`value` as JSON, with the untyped reading of whatever is still bare."""
    pieces: list[str] = []
    stack: list[tuple[Iterator[tuple[str, Value]], str]] = [(iter([("", value)]), "")]
    while stack:
        for before, member in stack[-1][0]:
            pieces.append(before)
            item = member.untyped if isinstance(member, Bare) else member
            if isinstance(item, list | dict):
                opener, closer = "{}" if isinstance(item, dict) else "[]"
                pieces.append(opener)
                stack.append((_members(item), closer))
                break
            pieces.append(json_string(item) if isinstance(item, str) else _word(item))
        else:
            pieces.append(stack.pop()[1])
    return "".join(pieces)


def _members(container: list[Value] | dict[str, Value]) -> Iterator[tuple[str, Value]]:
    """Each member with the punctuation that goes before it."""
    if isinstance(container, list):
        return ((", " * bool(index), item) for index, item in enumerate(container))
    pairs = enumerate(container.items())
    return ((f"{', ' * bool(index)}{json_string(key)}: ", item) for index, (key, item) in pairs)


def _word(value: Value) -> str:
    return value.text if isinstance(value, Numeral) else json.dumps(value)


def read_whole(text: str) -> Value:
    """The one value that `text` is. Raises `MalformedError` if it is anything else."""
    cursor = Cursor()
    cursor.append(text.strip(WHITESPACE))
    cursor.closed = True
    try:
        next(read_value(cursor))
    except StopIteration as done:
        if not cursor.rest():
            value: Value = done.value
            return value
    except CutOffError:
        pass
    raise MalformedError


@dataclass
class _Container:
    closer: str
    members: dict[str, Value] | None
    """None for a list, a tuple or a set."""
    items: list[Value] = field(default_factory=list)
    key: str | None = None

    @property
    def value(self) -> Value:
        return self.items if self.members is None else self.members


def read_value(cursor: Cursor, notation: Notation = JSON) -> Reading[Value]:
    stack: list[_Container] = []
    while True:
        yield from cursor.spaces()
        inner = stack[-1] if stack else None
        wants_key = inner is not None and inner.members is not None and inner.key is None
        if inner and inner.key is None and (yield from cursor.accept(inner.closer)):
            value = stack.pop().value
        elif not wants_key and (opener := (yield from cursor.accept(*_CLOSERS))):
            stack.append(_Container(_CLOSERS[opener], {} if opener == "{" else None))
            continue
        else:
            value = yield from _read_scalar(cursor, notation, wants_key)
        while stack and (yield from _add_member(cursor, notation, stack[-1], value)):
            closed = stack.pop()
            if closed.closer != ")" or len(closed.items) > 1:  # `(1)` is no tuple.
                value = closed.value
        if not stack:
            return value


def _add_member(
    cursor: Cursor, notation: Notation, inner: _Container, value: Value
) -> Reading[bool]:
    """Add a key or a value, and read the punctuation after it. Returns whether that closes."""
    yield from cursor.spaces()
    if inner.members is not None and inner.key is None:
        if (yield from cursor.accept(*notation.joiners)):
            inner.key = value if isinstance(value, str) else _word(value)
            return False
        if inner.members:
            raise cursor.failure()
        inner.members = None  # A set.
    if inner.members is None or inner.key is None:
        inner.items.append(value)
    else:
        inner.members[inner.key], inner.key = value, None
    return (yield from cursor.expect(",", inner.closer)) != ","


def _read_scalar(cursor: Cursor, notation: Notation, is_key: bool) -> Reading[Value]:
    if (yield from cursor.sees(*QUOTES)):
        return (yield from read_string(cursor, notation))
    if bare := notation.bare_key if is_key else notation.bare_value:
        return (yield from _read_gemma_scalar(cursor, bare, is_key))
    start = cursor.offset
    word = yield from cursor.run(_WORD)
    if word in ("r", "R", "u", "U") and (yield from cursor.sees(*QUOTES)):
        return (yield from read_string(cursor, PYTHON, raw=word in "rR"))
    for value in _word_values(word):
        return value
    error = cursor.failure()
    cursor.seek(start)
    raise error


def _read_gemma_scalar(cursor: Cursor, bare: re.Pattern[str], is_key: bool) -> Reading[Value]:
    if (yield from cursor.accept(GEMMA_QUOTE)):
        pieces: list[str] = []
        yield from cursor.until((GEMMA_QUOTE,), pieces.append)
        yield from cursor.expect(GEMMA_QUOTE)
        return "".join(pieces)
    word = (yield from cursor.run(bare)).strip(WHITESPACE)
    if not word:
        raise cursor.failure(GEMMA_QUOTE)
    for value in () if is_key else _word_values(word):
        if word in (_word(value), "None"):
            return Bare((value, word), untyped=value, is_stated=word != "None")
        # A bare 007 is a code rather than seven.
        return Bare((word, value), untyped=word if isinstance(value, Numeral) else value)
    return word


def _word_values(word: str) -> list[Value]:
    """The constant or number that a word is in JSON's or Python's spelling, or nothing."""
    if _JSON_NUMBER.fullmatch(word):
        return [Numeral(word)]
    digits = re.sub(r"(?<=[0-9])_(?=[0-9])", "", word)
    if match := _DECIMAL.fullmatch(digits):
        sign, whole, point, fraction, exponent = match.groups("")
        fraction = point and point + (fraction or "0")
        return [Numeral(sign + (whole.lstrip("0") or "0") + fraction + exponent)]
    if _OTHER_BASE.fullmatch(digits):
        return [Numeral(str(int(digits, 0)))]
    return [_CONSTANTS[word.lower()]] if word.lower() in _CONSTANTS else []


def read_string(
    cursor: Cursor, notation: Notation = JSON, *, raw: bool = False, barred: str = ""
) -> Reading[str]:
    """Read a quoted string that does not contain `barred`. An unknown escape stays as it is."""
    quote = yield from cursor.expect('"""', "'''", *QUOTES)
    pieces: list[str] = []
    while (yield from cursor.until((quote, "\\", barred), pieces.append)) == "\\":
        pieces.append((yield from cursor.take()) + (yield from cursor.take()))
    yield from cursor.expect(quote)
    text = "".join(pieces)
    if raw or "\\" not in text:
        return text
    if _WINDOWS_PATH.match(text) and "\\" in _JSON_ESCAPE.sub("", text):
        return text  # The model did not escape this path, so its `\n` is no line break either.
    escapes = _ESCAPE if notation.python_escapes or quote != '"' else _JSON_ESCAPE
    return join_surrogates(escapes.sub(_unescape, text))


def _unescape(match: re.Match[str]) -> str:
    """What an escape stands for. An unknown one keeps its backslash, as in Python."""
    escape = match[1]
    if escape[0] in "01234567":
        return chr(int(escape, 8))
    if len(escape) == 1:
        return _ESCAPES.get(escape, match[0])
    if escape[0] == "N":
        try:
            return unicodedata.lookup(escape[2:-1])
        except KeyError:
            return match[0]
    code_point = int(escape[1:], 16)
    return chr(code_point) if code_point <= sys.maxunicode else match[0]


def read_keyword_arguments(cursor: Cursor) -> Reading[Value]:
    """Read `a=1, b="x"` as an object, up to but not including the closing parenthesis."""
    return _read_keywords(cursor, PYTHON, _KEYWORD, ("=",))


def read_gemma_parentheses(cursor: Cursor) -> Reading[Value]:
    """Read `(a=1, b:<|"|>x<|"|>)` as an object."""
    yield from cursor.expect("(")
    key = re.compile(_KEYWORD.pattern.replace("=", "=:"))
    members = yield from _read_keywords(cursor, _GEMMA_KEYWORDS, key, LOOSE_GEMMA.joiners)
    yield from cursor.expect(")")
    return members


def _read_keywords(
    cursor: Cursor, notation: Notation, keys: re.Pattern[str], joiners: tuple[str, ...]
) -> Reading[Value]:
    members: dict[str, Value] = {}
    while True:
        yield from cursor.spaces()
        if (yield from cursor.sees(")")):
            return members
        key = yield from cursor.run(keys)
        yield from cursor.spaces()
        if not key:
            raise cursor.failure()
        yield from cursor.expect(*joiners)
        members[key] = yield from read_value(cursor, notation)
        yield from cursor.spaces()
        if not (yield from cursor.sees(")")):
            yield from cursor.expect(",")
