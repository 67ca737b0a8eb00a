"""The machines of `Switch` and `Record`, whose states scan whole words."""

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import accumulate
from math import inf
from typing import Any

from xg2jax.automata.automaton import Machine
from xg2jax.automata.delimited import is_delimited
from xg2jax.automata.edges import NO_EDGES
from xg2jax.automata.state import DONE, State, calling
from xg2jax.grammar.expr import EMPTY, Expr
from xg2jax.grammar.keyed import Field, Record, Seen, Switch
from xg2jax.grammar.shortest import members_length, shortest_length
from xg2jax.memory import sizes
from xg2jax.memory.lazy import cached_property

_START, _END = "start", "end"


class SwitchMachine(Machine):
    """Between the start and the end, a key is the number of the case whose word was read."""

    start = _START

    def __init__(self, switch: Switch) -> None:
        self._switch = switch
        self.size = sizes.CASE * len(switch.cases)
        # With bodies it stands for a whole set of tools, which seldom comes again.
        self.is_worth_keeping = all(body is EMPTY for _, body in switch.cases)

    def expand(self, key: str | int) -> State:
        if isinstance(key, int):
            return calling((self._switch.cases[key][1], _END))
        if key == _END:
            return DONE
        moves = [
            (word, _END if body is EMPTY else number)
            for number, (word, body) in enumerate(self._switch.cases)
        ]
        return State(
            words=tuple([move for move in moves if move[0]]),
            epsilons=tuple([target for word, target in moves if not word]),
        )

    def distance(self, key: str | int) -> int:
        if isinstance(key, int):
            return shortest_length(self._switch.cases[key][1])
        return 0 if key == _END else shortest_length(self._switch)


# A record's key is (phase, member, progress, least, most). `member` numbers the one being read
# among the fields and then the extras. `progress` is the first field that may still come or, in any
# order, the set of used fields as bits. From `least` to `most` members are still to start.
RecordKey = tuple[int, int, int, int, int | None]
OPENING, KEY, JOINER, VALUE, BETWEEN, CLOSED = range(6)
CLOSED_KEY = (CLOSED, 0, 0, 0, None)

# A state offers the keys up to the end of a block, with an epsilon edge to the next block's state,
# which all earlier states share. Otherwise n optional fields would cost n * n.
_BLOCK = 16


class RecordMachine(Machine):
    def __init__(self, record: Record) -> None:
        self.record = record
        self._fields = fields = record.fields
        self.values = [field.value for field in fields] + [value for _, value in record.extras]
        self.words = [field.key for field in fields]
        self.extra_keys = [key for key, _ in record.extras]
        self.opener, self.separator = record.punctuation.opener, record.punctuation.separator
        flags = [field.required for field in reversed(fields)]
        self._required_from = tuple(accumulate(flags, initial=0))[::-1]
        self._required_bits = _required_as_bits(fields) if record.any_order else 0
        self.start = (OPENING, 0, 0, record.minimum, record.maximum)
        self.has_counts = record.minimum > 0 or record.maximum is not None
        self.size = sizes.CASE * len(self.values)

    def is_delimited(self, key: Any) -> bool:
        return is_delimited(self.record)

    def expand(self, key: RecordKey, spare: float = inf) -> State:
        """`spare` is how many more extra members there can be, if the record has extras."""
        phase, member, progress, least, most = key
        marks = self.record.punctuation
        spare = spare if self.record.extras else 0
        if phase == KEY:
            return self._offer_keys(progress, least, most, spare)
        if phase == JOINER and marks.joiner is not EMPTY:
            return calling((marks.joiner, (VALUE, member, progress, least, most)))
        if phase in (JOINER, VALUE) and self.values[member] is not EMPTY:
            return calling((self.values[member], (BETWEEN, 0, progress, least, most)))
        if phase == CLOSED:
            return DONE
        opening = phase == OPENING
        calls: list[tuple[Expr, Hashable]] = []
        if most != 0 and (spare or self._unused(progress)):
            mark = self.opener if opening else self.separator
            calls.append((mark, (KEY, 0, progress, least, most)))
        if least == 0 and not self._required(progress):
            calls.append((marks.empty if opening else marks.closer, CLOSED_KEY))
        return calling(*calls)

    def _unused(self, progress: int) -> Sequence[int]:
        if self.record.any_order:
            return [number for number in range(len(self._fields)) if not progress >> number & 1]
        return range(progress, len(self._fields))

    def _required(self, progress: int) -> int:
        if self.record.any_order:
            return (self._required_bits & ~progress).bit_count()
        return self._required_from[progress]

    def _offer_keys(self, progress: int, least: int, most: int | None, spare: float) -> State:
        fields, any_order = self._fields, self.record.any_order
        least_after, most_after = max(least - 1, 0), most and most - 1
        # An optional member must leave room for the required ones.
        has_room = most is None or most > self._required(progress)
        words, epsilons = [], []
        for number in self._unused(progress):
            word, required = self.words[number], fields[number].required
            if not any_order and number > progress and number % _BLOCK == 0:
                epsilons.append((KEY, 0, number, least, most))
                break
            if not any_order and least > len(fields) - number + spare:
                break
            if required or has_room:
                after = progress | 1 << number if any_order else number + 1
                target = (JOINER, number, after, least_after, most_after)
                if word:
                    words.append((word, target))
                else:
                    epsilons.append(target)
            if required and not any_order:
                break
        else:
            if spare and has_room and (any_order or least <= spare):
                after = progress if any_order else len(fields)
                calls = [
                    (key, (JOINER, number, after, least_after, most_after))
                    for number, key in enumerate(self.extra_keys, len(fields))
                ]
                epsilons += [target for key, target in calls if key.nullable]
                return State(False, NO_EDGES, tuple(words), tuple(calls), tuple(epsilons))
        return State(False, NO_EDGES, tuple(words), (), tuple(epsilons))

    def clamp(self, key: RecordKey, horizon: int) -> RecordKey:
        phase, member, progress, least, most = key
        reach = horizon + len(self._fields)
        return phase, member, progress, min(least, reach + 1), None if (most or 0) > reach else most

    def shrink(self, key: RecordKey, horizon: int) -> RecordKey:
        phase, member, progress, least, most = key
        cap = horizon + len(self._fields) + 1
        shrunk_most = None if most is None else min(least, cap) + min(most - least, cap)
        return phase, member, progress, min(least, cap), shrunk_most

    def extra_before(self, key: Any) -> int | None:
        """The number of the extra whose key leads to the state `key`, if one does."""
        number: int = key[1] - len(self._fields)
        return number if key[0] == JOINER and number >= 0 else None

    @cached_property
    def _field_lengths(self) -> "_FieldLengths":
        return _FieldLengths(self._fields)

    def distance(self, key: RecordKey) -> int:
        return self.distance_with(key, None)

    def distance_with(self, key: RecordKey, seen: Seen | None) -> int:
        phase, member, progress, least, _ = key
        if phase in (OPENING, CLOSED):
            return shortest_length(self.record) if phase == OPENING else 0
        marks = self.record.punctuation
        unused = ~progress if self.record.any_order else -1 << progress  # `_unused`, as bits
        lengths = partial(self._field_lengths.among, unused)
        at_least = max(least, phase == KEY)
        distance = members_length(self.record, lengths, at_least, shortest_length, seen)
        if phase == KEY:
            distance -= shortest_length(marks.separator)
        if phase == JOINER:
            distance += shortest_length(marks.joiner)
        if phase in (JOINER, VALUE):
            distance += shortest_length(self.values[member])
        return distance + shortest_length(marks.closer)


def _required_as_bits(fields: Sequence[Field]) -> int:
    return sum(field.required << bit for bit, field in enumerate(fields))


class _FieldLengths:
    """A record's fields by their shortest length. A set of fields is an int, with a bit for each.

    In the middle of a key the distance is asked for after every key that it may become. With a pass
    over the fields for each, one token would take quadratic time.
    """

    def __init__(self, fields: Sequence[Field]) -> None:
        self._fields = fields
        self._required = _required_as_bits(fields)
        self._unmeasured = (1 << len(fields)) - 1  # measuring one builds its deferred rules
        self._by_length: dict[int, int] = {}

    def among(self, fields: int, required: bool) -> list[tuple[int, int]]:
        """Each length, and how many of the required or of the optional `fields` have it."""
        fields &= self._required if required else ~self._required
        while new := fields & self._unmeasured:
            number = new.bit_length() - 1
            key, value, _ = self._fields[number]
            length = len(key) + shortest_length(value)
            self._by_length[length] = self._by_length.get(length, 0) | 1 << number
            self._unmeasured &= ~(1 << number)
        return [(length, (its & fields).bit_count()) for length, its in self._by_length.items()]
