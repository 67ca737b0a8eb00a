"""The length of an expression's shortest text, in bytes. A token edge counts as one."""

from collections.abc import Callable

from xg2jax.grammar import expr as form
from xg2jax.grammar import shortest_dynamic
from xg2jax.grammar.annotated import Annotated, Budgeted
from xg2jax.grammar.bind import Bind, Dynamic
from xg2jax.grammar.dispatch import Dispatch
from xg2jax.grammar.expr import Expr, Rule
from xg2jax.grammar.hashing import components
from xg2jax.grammar.keyed import Record, Seen, Switch, ValueSet

# An int, since a huge count times a float infinity would overflow.
UNREACHABLE = 1 << 4096


class _MeetsDynamic(Exception):
    """The rules to measure may be infinitely many."""


def shortest_length(expr: Expr) -> int:
    """It builds the deferred rules that a shortest text could pass through, and no others."""
    length = static_length(expr)
    return shortest_dynamic.dynamic_length(expr) if length is None else length


def static_length(expr: Expr) -> int | None:
    """`None` if it depends on a bind or a lazy rule."""
    try:
        return _length(expr, _rule_length)
    except _MeetsDynamic:
        return None


def members_length(
    record: Record,
    field_lengths: Callable[[bool], list[tuple[int, int]]],
    at_least: int,
    length_of: Callable[[Expr], int],
    seen: Seen | None = None,
) -> int:
    """The shortest run of `at_least` members, each after a separator, with all required ones.

    `field_lengths(required)` lists the required or the optional fields that may still come, as
    pairs: a length of key and value together, and how many fields have it.
    """
    marks = length_of(record.punctuation.separator) + length_of(record.punctuation.joiner)
    total, missing = 0, at_least
    for length, count in field_lengths(True):
        total, missing = total + count * (marks + length), missing - count
    if missing <= 0:
        return total
    others = [*field_lengths(False), (UNREACHABLE, missing)]
    for number, (key, value) in enumerate(record.extras):
        if record.distinct:
            used = seen[number] if seen else frozenset()
            keys = _unseen_lengths(record.distinct[number], used, missing)
            others += [(length + length_of(value), 1) for length in keys]
        else:
            others.append((length_of(key) + length_of(value), missing))
    for length, count in sorted(others):
        taken = min(count, missing)
        total, missing = total + taken * (marks + length), missing - taken
        if not missing:
            break
    return total


def _unseen_lengths(values: ValueSet, seen: frozenset[bytes], count: int) -> list[int]:
    """The lengths of the next `count` keys that a completion would write, or of all there are."""
    # The set's list saves a search for each key but the last. To catch up with many more that have
    # been seen, it could need more searches than that.
    listed = values.shortest
    if count > 1 and listed is not None and len(seen) <= len(listed) + count:
        return _listed_lengths(values, listed, seen, count)
    lengths: list[int] = []
    while (unseen := values.without(seen)) is not form.NOTHING:
        lengths.append(shortest_length(unseen))
        if len(lengths) == count:  # mostly one is enough, and its text costs far more
            break
        seen |= {values.value(Bind.shortest_text(unseen))}
    return lengths


def _listed_lengths(
    values: ValueSet, listed: dict[bytes, int], seen: frozenset[bytes], count: int
) -> list[int]:
    """As `_unseen_lengths`, from the list of the set's shortest values, which it extends."""
    for _ in range(len(seen) + count - len(listed)):  # then it has enough, whichever were seen
        is_enough = len(listed.keys() - seen) >= count
        if is_enough or (unlisted := values.without(frozenset(listed))) is form.NOTHING:
            break
        value = values.value(Bind.shortest_text(unlisted))
        # A copy, since another compiler's thread may be reading it.
        listed = values.shortest = listed | {value: shortest_length(unlisted)}
    return [length for value, length in listed.items() if value not in seen][:count]


def _length(expr: Expr, rule_length: Callable[[Rule], int]) -> int:
    if isinstance(expr, Rule) and not expr.nullable:
        return rule_length(expr)
    return length_from_parts(expr, lambda part: _length(part, rule_length))


def length_from_parts(expr: Expr, length_of: Callable[[Expr], int]) -> int:
    if expr.nullable:
        return 0
    match expr:
        case Dynamic():
            raise _MeetsDynamic
        case Annotated() | Budgeted():
            return length_of(expr.body)
        case form.Literal():
            return len(expr.data)
        case form.CharClass():
            return len(chr(expr.ranges[0][0]).encode())
        case form.Sequence():
            return sum(map(length_of, expr.items))
        case form.Choice():
            return min(map(length_of, expr.options), default=UNREACHABLE)
        case form.Repeat():
            return expr.minimum * length_of(expr.body)
        case form.Opaque():
            return expr.shortest_length()
        case Switch():
            return min(len(word) + length_of(body) for word, body in expr.cases)
        case Dispatch():
            return min(len(stop.encode()) for stop in expr.stops)
        case Record():
            return _record_length(expr, length_of)
        case form.Tokens():
            return 1
    raise TypeError(f"{type(expr).__name__} has no place in a linked grammar")


def _record_length(record: Record, length_of: Callable[[Expr], int]) -> int:
    empty, opener, _, separator, closer = map(length_of, record.punctuation)
    if record.may_be_empty and empty <= opener + closer:
        return empty

    def field_lengths(required: bool) -> list[tuple[int, int]]:
        fields = [field for field in record.fields if field.required == required]
        return [(len(field.key) + length_of(field.value), 1) for field in fields]

    members = members_length(record, field_lengths, max(record.minimum, 1), length_of)
    filled = opener + members - separator + closer
    return min(empty, filled) if record.may_be_empty else filled


def _rule_length(root: Rule) -> int:
    if root.shortest is not None:
        return root.shortest
    rules = {root.digest: root}
    lengths: dict[bytes, int] = {}

    def known_length(rule: Rule) -> int:
        return lengths.get(rule.digest, UNREACHABLE) if rule.shortest is None else rule.shortest

    def unknown_callees(digest: bytes) -> list[bytes]:
        callees = []

        def note(rule: Rule) -> int:
            if rule.shortest is None:
                callees.append(rules.setdefault(rule.digest, rule).digest)
            return known_length(rule)

        _length(rules[digest].body, note)
        return callees

    for cycle in components([root.digest], unknown_callees):
        improved = True
        while improved:
            improved = False
            for digest in reversed(cycle):
                length = _length(rules[digest].body, known_length)
                if length < lengths.get(digest, UNREACHABLE):
                    lengths[digest], improved = length, True
        for digest in cycle:
            rules[digest].shortest = lengths.get(digest, UNREACHABLE)
    return known_length(root)
