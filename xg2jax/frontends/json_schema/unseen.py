"""`uniqueItems` over any values: the expression for a plan's values other than those seen."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from xg2jax.frontends.json_schema.canonical import (
    CONSTANT_BITS,
    Value,
    numbers_equal_to,
    read_value,
    write_value,
)
from xg2jax.frontends.json_schema.counts import at_least
from xg2jax.frontends.json_schema.limits import MAX_INDENT_LEVELS
from xg2jax.frontends.json_schema.members import ObjectTrie
from xg2jax.frontends.json_schema.nodes import NEVER, Text, crossed
from xg2jax.frontends.json_schema.plans import (
    ArrayPlan,
    ExtraPlan,
    ObjectPlan,
    Plan,
    Plans,
    is_shared,
)
from xg2jax.frontends.json_schema.sequences import after_a_member, emit_array
from xg2jax.frontends.json_schema.strings import holds
from xg2jax.frontends.json_schema.styles import Style
from xg2jax.frontends.json_schema.trie import Trie
from xg2jax.frontends.json_schema.value_sets import StringValues, less
from xg2jax.frontends.numbers import json_number
from xg2jax.frontends.text import ANY_TEXT, TextSet
from xg2jax.grammar.bind import Bind
from xg2jax.grammar.expr import EMPTY, NOTHING, Expr, Rule, choice, sequence
from xg2jax.grammar.hashing import digest_of
from xg2jax.grammar.keyed import Field, Punctuation, ValueSet, record, words
from xg2jax.grammar.work import spend

Values = frozenset[Value]
_NONE: Values = frozenset()
# What it costs to find a value that is new, for each of those found before.
_STEPS_PER_VALUE = 1_000


def inner_level(level: int | None) -> int | None:
    """The depth of indentation of a value's members. `None` is all on one line."""
    return None if level is None or level == MAX_INDENT_LEVELS else level + 1


class Writer(NamedTuple):
    """Writes values at one `level` of indentation. `emit` gives all the values of a plan."""

    style: Style
    plans: Plans
    emit: Callable[[bytes, int | None], Expr]
    level: int | None
    known: dict[Hashable, Expr] | None = None  # see `ObjectTrie`

    @property
    def inner(self) -> "Writer":
        return self._replace(level=inner_level(self.level))

    def for_plan(self, digest: bytes) -> "Writer":
        """A value that the schema leaves free stays on one line."""
        return self._replace(level=None) if is_shared(digest) else self

    def identity(self, *parts: object) -> bytes:
        return digest_of("unseen", self.style.digest, self.level, *parts)

    def text(self, text: Text) -> Text:
        return text._replace(texts=self.style.texts) if text.texts is ANY_TEXT else text

    def other_than(self, digest: bytes, values: Values) -> Expr:
        if not values or digest == NEVER.digest:
            return self.emit(digest, self.level)
        return self.for_plan(digest).part_other_than(self.plans[digest], values)

    def part_other_than(self, plan: Plan, values: Values) -> Expr:
        style, plans = self.style, self.plans
        strings = [value for value in values if isinstance(value, str)]
        options = [style.string(less(self.text(plans.text(t)), strings)) for t in plan.texts]
        if plan.numbers is not None:
            seen = [value for value in values if isinstance(value, Decimal)]
            options.append(json_number(plans.numbers(plan.numbers) & ~numbers_equal_to(seen)))
        options.append(words([word for word, value in self._listed(plan) if value not in values]))
        arrays = frozenset([value for value in values if isinstance(value, tuple)])
        for row in plan.arrays:
            options.append(self.array(ArrayPlan(*row), arrays))
        objects = frozenset([value for value in values if isinstance(value, frozenset)])
        for row in plan.objects:
            notation = style.punctuation("{}", self.level), style.keys, style.layout.any_order
            shape = ObjectPlan(*row)
            trie = ObjectTrie(self.identity(row), shape, plans, self.inner, notation, self.known)
            options.append(trie.whole(objects))
        return choice(*options)

    def array(self, shape: ArrayPlan, rivals: frozenset[tuple[Value, ...]] = frozenset()) -> Expr:
        trie, start = _ArrayTrie(self), _Position(shape, False, _NONE, rivals)
        return trie.rest(start) if rivals else trie.usual_rest(start)

    def _listed(self, plan: Plan) -> Iterator[tuple[bytes, Value]]:
        """The constants and the members of an `enum`, each as it is written and as a value."""
        for value, bit in CONSTANT_BITS.items():
            if plan.constants & bit:
                yield from ((word, value) for each, word in self.style.constants if each == bit)
        yield from ((numeral, Decimal(numeral.decode())) for numeral in plan.numerals)
        yield from ((self.style.word(word), word) for word in plan.words)

    def exactly(self, digest: bytes, value: Value) -> Expr:
        """The ways to write `value`; `NOTHING` if the plan does not have it."""
        if digest == NEVER.digest:
            return NOTHING
        plan, writer = self.plans[digest], self.for_plan(digest)
        if isinstance(value, tuple):
            return choice(*(writer._exact_array(ArrayPlan(*row), value) for row in plan.arrays))
        if isinstance(value, frozenset):
            return choice(
                *(writer._exact_object(ObjectPlan(*r), dict(value)) for r in plan.objects)
            )
        if isinstance(value, str) and any(
            holds(self.text(self.plans.text(text)), value) for text in plan.texts
        ):
            build = partial(self.style.string, Text(TextSet.of([value])))
            return Rule("string", self.identity(write_value(value)), build)
        options = [words([word for word, each in self._listed(plan) if each == value])]
        if isinstance(value, Decimal) and plan.numbers is not None:
            numbers = self.plans.numbers(plan.numbers) & numbers_equal_to([value])
            options.append(json_number(numbers))
        return choice(*options)

    def _exact_array(self, shape: ArrayPlan, items: tuple[Value, ...]) -> Expr:
        marks = self.style.punctuation("[]", self.level)
        written: list[Expr] = []
        shapes = [shape]  # Several if `contains` may or may not count an item.
        for item in items:
            moves = [move for each in shapes for move in _moves(each)]
            found = {plan: self.inner.exactly(plan, item) for plan, _ in moves}
            live = {to.first_state: to for plan, to in moves if found[plan] is not NOTHING}
            shapes = list(live.values())
            written += [marks.separator if written else marks.opener, choice(*found.values())]
        if not any(map(_may_end, shapes)) or (shape.unique and len(set(items)) < len(items)):
            return NOTHING
        return sequence(*written, marks.closer) if items else marks.empty

    def _exact_object(self, shape: ObjectPlan, members: dict[str, Value]) -> Expr:
        if len(members) < shape.minimum or crossed(len(members), shape.maximum):
            return NOTHING
        keys, inner, marks = self.style.keys, self.inner, self.style.punctuation("{}", self.level)
        declared = dict(zip(shape.names, shape.values, strict=True))
        fields, has_witness = [], False
        for name in [*filter(members.__contains__, declared), *sorted(members.keys() - declared)]:
            if name in declared:
                value = inner.exactly(declared[name], members[name])
            else:
                value = self._exact_extra(shape.extras, name, members[name])
                witness = self._exact_extra(shape.witness, name, members[name])
                has_witness |= witness is not NOTHING
            fields.append(Field(keys.encode(name), value, True))
        if not members.keys() >= set(shape.required) or (shape.witness and not has_witness):
            return NOTHING
        any_order = self.style.layout.any_order or len(members.keys() - declared) > 1
        return record(marks, fields, any_order=any_order)

    def _exact_extra(self, extras: Sequence[ExtraPlan], name: str, value: Value) -> Expr:
        if name not in self.style.keys.extra:
            return NOTHING
        plans = [plan for keys, plan in extras if holds(self.plans.text(keys), name)]
        return choice(*(self.inner.exactly(plan, value) for plan in plans))


class ItemValues(ValueSet):
    """The values of `plan`, less those `taken`. The first of them is also none of `not_first`."""

    def __init__(
        self, writer: Writer, plan: Plan, taken: Values = _NONE, not_first: Values = _NONE
    ) -> None:
        self._writer = writer._replace(known={}) if writer.known is None else writer
        self._plan, self._taken, self._not_first = plan, taken, not_first
        excluded = [sorted(map(write_value, each)) for each in (taken, not_first)]
        self.digest = writer.identity(tuple(plan), excluded)
        self._known = 1  # a lower bound on the number of values, those taken included
        self._listed = taken
        self._is_all_listed = False
        # `without` may leave out `not_first` too, and arrays and objects may hold binds.
        self.shortest = None if not_first or plan.arrays or plan.objects else {}

    def value(self, text: bytes) -> bytes:
        return write_value(read_value(text, self._writer.style))

    def without(self, seen: frozenset[bytes]) -> Expr:
        values = frozenset(map(read_value, seen)) if seen else self._not_first
        build = partial(self._writer.part_other_than, self._plan, values | self._taken)
        # All of the values are put off until they are reached, as they may hold this array again.
        return build() if values or self._taken else Rule("item", self.digest, build)

    def count(self, limit: int) -> int:
        wanted = limit + len(self._taken)
        if self._known < wanted and not self._is_all_listed:
            # Twice as many, so that a growing array seldom has to ask again.
            self._known = max(self._known, at_least(self._writer.plans, self._plan, 2 * wanted))
        while self._known < wanted and not self._is_all_listed:
            self._list_another()
        return min(self._known, wanted) - len(self._taken)

    def _list_another(self) -> None:
        listed = self._listed
        spend(_STEPS_PER_VALUE * (1 + len(listed)), "counting the values of unique items")
        unlisted = self._writer.part_other_than(self._plan, listed)
        if unlisted is not NOTHING:
            listed = self._listed = listed | {
                read_value(Bind.shortest_text(unlisted), self._writer.style)
            }
        self._known = max(self._known, len(listed))
        self._is_all_listed = unlisted is NOTHING


class _Position(NamedTuple):
    """`shape` is what may follow in an array. If its items are unique, `taken` has those so far."""

    shape: ArrayPlan
    has_begun: bool
    taken: Values
    rivals: frozenset[tuple[Value, ...]]  # what is left of each


class _ArrayTrie(Trie[_Position]):
    def __init__(self, writer: Writer) -> None:
        self._writer, self._items = writer, writer.inner

    def digest(self, state: _Position, sort: bool) -> bytes:
        values = [sorted(map(write_value, each)) for each in (state.taken, state.rivals)]
        return self._writer.identity(tuple(state.shape), state.has_begun, values, sort)

    def exits(self, state: _Position, sort: bool) -> Iterator[Expr]:
        marks, shape = self._punctuation(state), state.shape
        if _may_end(shape) and () not in state.rivals:
            yield marks.empty
        heads = frozenset([rival[0] for rival in state.rivals if rival])
        if shape.unique:
            at_least_one = shape._replace(minimum=max(shape.minimum, 1))
            yield self._unique_rest(state._replace(shape=at_least_one), heads)
            return
        for plan, to in _moves(shape):
            rest = self.usual_rest(_Position(to, True, _NONE, frozenset()))
            yield sequence(marks.opener, self._items.other_than(plan, heads), rest)

    def steps(self, state: _Position, sort: bool) -> Iterator[tuple[Expr, _Position]]:
        opener = self._punctuation(state).opener
        heads = {rival[0] for rival in state.rivals if rival} - state.taken
        for head in sorted(heads, key=write_value):
            tails = frozenset([rival[1:] for rival in state.rivals if rival[:1] == (head,)])
            taken = state.taken | {head} if state.shape.unique else _NONE
            for plan, to in _moves(state.shape):
                item = sequence(opener, self._items.exactly(plan, head))
                if item is not NOTHING:
                    yield item, _Position(to, True, taken, tails)

    def usual_rest(self, state: _Position) -> Expr:
        """All that may follow, were there no rivals."""
        if state.shape.unique:
            return self._unique_rest(state, _NONE)
        emit = partial(self._items.other_than, values=_NONE)
        return emit_array(state.shape, self._punctuation(state), emit)

    def _punctuation(self, state: _Position) -> Punctuation:
        marks = self._writer.style.punctuation("[]", self._writer.level)
        return after_a_member(marks) if state.has_begun else marks

    def _unique_rest(self, state: _Position, not_first: Values) -> Expr:
        shape, items = state.shape, self._items.for_plan(state.shape.rest)
        sets: list[ValueSet] = []
        if shape.rest != NEVER.digest:
            plan = items.plans[shape.rest]
            # Strings on their own have faster masks. They must be disjoint from the other values.
            if len(plan.texts) == 1 and not (state.taken or not_first or items.style.keys.declared):
                text = items.text(items.plans.text(plan.texts[0]))
                sets.append(StringValues(text, items.style.keys))
                plan = plan._replace(texts=[], words=[w for w in plan.words if not holds(text, w)])
            if any(plan):
                sets.append(ItemValues(items, plan, state.taken, not_first))
        return record(
            self._punctuation(state)._replace(joiner=EMPTY),
            (),
            [(values.without(frozenset()), EMPTY) for values in sets],
            minimum=shape.minimum,
            maximum=shape.maximum,
            distinct=tuple(sets),
        )


def _may_end(shape: ArrayPlan) -> bool:
    return shape.states[shape.first_state][0] if shape.states else not shape.minimum


def _moves(shape: ArrayPlan) -> Iterator[tuple[bytes, ArrayPlan]]:
    """Each plan for the next item, with what may follow it."""
    if shape.states:
        moves = shape.states[shape.first_state][1]
        yield from ((plan, shape._replace(first_state=target)) for plan, target in moves)
    elif shape.maximum != 0:
        after = shape._replace(
            minimum=max(shape.minimum - 1, 0),
            maximum=shape.maximum and shape.maximum - 1,
            prefix=shape.prefix[1:],
        )
        for plan in shape.choices:
            yield plan, after._replace(choices=[each for each in shape.choices if each != plan])
        yield (shape.prefix[0] if shape.prefix else shape.rest), after
