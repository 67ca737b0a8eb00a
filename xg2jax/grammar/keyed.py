"""Expressions that branch on literal words: enums, tool names and the keys of objects.

Plain sequences and choices could say most of this, but these forms let the engine follow a word
through the vocabulary without making a state for each of its bytes.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from xg2jax.grammar.errors import GrammarError
from xg2jax.grammar.expr import EMPTY, NOTHING, Expr, sequence
from xg2jax.grammar.hashing import digest_of

LONGEST_WORD = 256


class Switch(Expr):
    """One of `cases`: a literal word in UTF-8, then an expression. Words may overlap or be ""."""

    __slots__ = ("cases",)

    def __init__(self, cases: tuple[tuple[bytes, Expr], ...]) -> None:
        self.cases = cases
        self.digest = digest_of("switch", [(word, body.digest) for word, body in cases])
        self.nullable = any(body.nullable for word, body in cases if not word)

    def parts(self) -> tuple[Expr, ...]:
        return tuple([body for _, body in self.cases])

    def map_parts(self, change: Callable[[Expr], Expr]) -> Expr:
        return switch((word, change(body)) for word, body in self.cases)


def switch(cases: Iterable[tuple[bytes, Expr]]) -> Expr:
    kept = tuple([case for case in cases if case[1] is not NOTHING])
    if any(len(word) > LONGEST_WORD for word, _ in kept):
        kept = tuple([_in_pieces(*case) for case in kept])
    return Switch(kept) if kept else NOTHING


def _in_pieces(word: bytes, body: Expr) -> tuple[bytes, Expr]:
    """A state inside a word holds the rest of it, so a long word would take quadratic memory."""
    if len(word) <= LONGEST_WORD:
        return word, body
    text, size = word.decode(), LONGEST_WORD // 4
    first, *rest = [text[at : at + size].encode() for at in range(0, len(text), size)]
    return first, sequence(*[Switch(((piece, EMPTY),)) for piece in rest], body)


def words(texts: Iterable[bytes]) -> Expr:
    """One of some literal texts in UTF-8."""
    return switch((text, EMPTY) for text in dict.fromkeys(texts))


class Field(NamedTuple):
    """A declared member of a record. `key` is as it is written, quotes and all, or empty."""

    key: bytes
    value: Expr
    required: bool


class Punctuation(NamedTuple):
    """A record is `empty`, or `opener key joiner value (separator key joiner value)* closer`."""

    empty: Expr
    opener: Expr
    joiner: Expr
    separator: Expr
    closer: Expr


class ValueSet:
    """The keys of one extra of a record, told apart by value: `"a"` and `"\\u0061"` are one."""

    digest: bytes
    # Whether they are JSON strings of which every prefix has infinitely many continuations. Then
    # `value` must be `automata.json_keys.decoded`, and masks take a faster path.
    is_open = False
    # The shortest values found so far, in order, with their lengths. A subclass sets `{}` to have
    # `grammar.shortest` keep that list. Its `without` must then leave out nothing but `seen`, and
    # hold no bind, since a bind's shortest text is not known exactly.
    shortest: dict[bytes, int] | None = None

    def value(self, text: bytes) -> bytes:
        """The value of a text that is one of the keys."""
        raise NotImplementedError

    def without(self, seen: frozenset[bytes]) -> Expr:
        """The keys whose value is not in `seen`; `NOTHING` if there are none."""
        raise NotImplementedError

    def count(self, limit: int) -> int:
        """How many values there are, or `limit` if that is less."""
        raise NotImplementedError


# The values that a record has had, for each of its extras.
Seen = tuple[frozenset[bytes], ...]


class StringsInTokens(NamedTuple):
    """What one token can do to a JSON string, as decoded text.

    It can hold a `whole` one, whose `prefixes` are listed too, or one of the `endings` of one.
    """

    whole: frozenset[bytes]
    prefixes: frozenset[bytes]
    endings: frozenset[bytes]


class Record(Expr):
    """Members between punctuation: each field at most once, and any number of `extras`.

    Fields come in their order, with the extras (pairs of key and value) after them, unless
    `any_order`. `minimum` and `maximum` bound the number of members. If `distinct` is not empty it
    has the values of each extra's keys, and no value may come twice. Its sets are disjoint.
    """

    __slots__ = ("any_order", "distinct", "extras", "fields", "maximum", "minimum", "punctuation")

    def __init__(
        self,
        punctuation: Punctuation,
        fields: tuple[Field, ...],
        extras: tuple[tuple[Expr, Expr], ...],
        minimum: int,
        maximum: int | None,
        any_order: bool,
        distinct: tuple[ValueSet, ...] = (),
    ) -> None:
        self.distinct = distinct
        self.punctuation = punctuation
        self.fields = fields
        self.extras = extras
        self.minimum = minimum
        self.maximum = maximum
        self.any_order = any_order
        self.digest = digest_of(
            "record",
            [mark.digest for mark in punctuation],
            [(key, value.digest, required) for key, value, required in fields],
            [(key.digest, value.digest) for key, value in extras],
            (minimum, maximum, any_order),
            distinct and [values.digest for values in distinct],
        )
        self.nullable = punctuation.empty.nullable and self.may_be_empty

    @property
    def may_be_empty(self) -> bool:
        return self.minimum == 0 and not any(field.required for field in self.fields)

    def parts(self) -> tuple[Expr, ...]:
        values = (field.value for field in self.fields)
        return (*self.punctuation, *values, *(part for extra in self.extras for part in extra))

    def map_parts(self, change: Callable[[Expr], Expr]) -> Expr:
        return record(
            Punctuation(*map(change, self.punctuation)),
            [Field(key, change(value), required) for key, value, required in self.fields],
            [(key if self.distinct else change(key), change(value)) for key, value in self.extras],
            minimum=self.minimum,
            maximum=self.maximum,
            any_order=self.any_order,
            distinct=self.distinct,
        )


def record(
    punctuation: Punctuation,
    fields: Iterable[Field],
    extras: Iterable[tuple[Expr, Expr]] = (),
    *,
    minimum: int = 0,
    maximum: int | None = None,
    any_order: bool = False,
    distinct: tuple[ValueSet, ...] = (),
) -> Expr:
    if distinct:
        pairs = zip(extras := list(extras), distinct, strict=True)
        distinct = tuple([values for extra, values in pairs if NOTHING not in extra])
    kept = tuple([field for field in fields if field.value is not NOTHING or field.required])
    others = tuple([extra for extra in extras if NOTHING not in extra])
    if NOTHING in punctuation or any(field.value is NOTHING for field in kept):
        return NOTHING
    if punctuation.joiner.nullable and (
        any(value.nullable for key, value, _ in kept if not key)
        or any(key.nullable and value.nullable for key, value in others)
    ):
        raise GrammarError("a member of a record must not match the empty text")
    required = sum([field.required for field in kept])
    if maximum is not None and maximum < max(minimum, required):
        return NOTHING
    if not others and minimum > len(kept):
        return NOTHING
    if distinct and minimum > len(kept) + sum([values.count(minimum) for values in distinct]):
        return NOTHING
    if maximum == 0 or not (kept or others):
        return punctuation.empty
    # Bounds that the fields imply are dropped, as counting makes more states.
    if minimum <= required:
        minimum = 0
    if not others and maximum is not None and maximum >= len(kept):
        maximum = None
    return Record(punctuation, kept, others, minimum, maximum, any_order, distinct)
