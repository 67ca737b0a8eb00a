"""Sets of strings as the keys, or the items, of a record in which none may repeat."""

from collections.abc import Iterable

from xg2jax.automata.json_keys import QUOTE, decoded
from xg2jax.frontends.json_schema.counts import count_strings
from xg2jax.frontends.json_schema.nodes import Text
from xg2jax.frontends.json_schema.styles import Keys
from xg2jax.frontends.text import ANY_TEXT, TextSet
from xg2jax.grammar.expr import Expr
from xg2jax.grammar.hashing import digest_of
from xg2jax.grammar.keyed import ValueSet

# Past so many states of a pattern we stop asking whether all of them can go on for ever.
_MAX_STATES = 200


def less(text: Text, words: Iterable[str]) -> Text:
    """`text` without `words`. Unlike other `Text`s, the result may be empty."""
    return text._replace(texts=text.texts & ~TextSet.of(words))


def is_open(text: Text) -> bool:
    """Whether every prefix of a member is seen to have infinitely many continuations."""
    base = text.texts.exceptions()[0]
    if text.maximum is not None or base is ANY_TEXT:
        return text.maximum is None
    if (automaton := base.char_automaton()) is None:
        return False
    states, seen = [automaton.start()], {automaton.start()}
    for state in states:
        if len(states) > _MAX_STATES or not automaton.is_endless(state):
            return False
        new = set(automaton.cached_moves(state).targets) - seen
        states += new
        seen |= new
    return True


class StringValues(ValueSet):
    """The strings of `text`, written as the keys `keys` are: quoted, or bare before a suffix."""

    def __init__(self, text: Text, keys: Keys) -> None:
        self._text, self._keys = text, keys
        self._count = (0, 0)
        self.shortest = {}
        self._is_quoted = keys.declared is None
        self.is_open = self._is_quoted and is_open(text)
        self.digest = digest_of(
            "strings", text.texts.digest, *text[1:], self._is_quoted, keys.suffix
        )

    def value(self, text: bytes) -> bytes:
        return decoded(text) if self._is_quoted else text.removesuffix(self._keys.suffix.encode())

    def string(self, value: bytes) -> str:
        return (value.strip(QUOTE) if self._is_quoted else value).decode()

    def without(self, seen: frozenset[bytes]) -> Expr:
        return self._keys.undeclared(less(self._text, map(self.string, seen)), ())

    def count(self, limit: int) -> int:
        if self.is_open:
            return limit
        counted, counted_up_to = self._count
        if counted == counted_up_to < limit:  # It is asked at every step, with a growing limit.
            counted, _ = self._count = count_strings(self._text, 2 * limit), 2 * limit
        return min(counted, limit)
