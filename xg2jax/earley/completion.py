"""What can follow a column: the forced text, and the shortest way to a sentence."""

from xg2jax.automata.edges import ByteSet, byte_range, byte_set, refine
from xg2jax.automata.state import DONE, State
from xg2jax.earley.chart import ACCEPT, Chart, Column, Context
from xg2jax.grammar.errors import LimitError
from xg2jax.grammar.hashing import components
from xg2jax.grammar.limits import MAX_CLOSING_BYTES, MAX_FORCED_BYTES
from xg2jax.grammar.shortest import UNREACHABLE

# Where any byte of a class will do, a completion takes one that reads well.
_PREFERRED_BYTES = (byte_range(0x30, 0x39), byte_range(0x61, 0x7A), byte_range(0x20, 0x7E))


def next_bytes(column: Column) -> set[int]:
    return {byte for state, _ in column.items for byte in state.next_bytes()}


def byte_classes_of(column: Column) -> list[ByteSet]:
    """The bytes that `column` can scan, in sets that it cannot tell apart."""
    sets: set[ByteSet] = set()
    for state, _ in column.items:
        sets.update(state.edges.classes.sets)
        sets.update(byte_set(word[:1]) for word, _ in state.words)
    return [part for part, _ in refine(sets)]


def forced_bytes(chart: Chart, column: Column, limit: int = MAX_FORCED_BYTES) -> bytes:
    """The longest text that every sentence has next, up to `limit` bytes."""
    forced = bytearray()
    while len(forced) < limit and not column.accepting:
        options = next_bytes(column)
        if len(options) != 1 or any(state.tokens for state, _ in column.items):
            break
        forced += bytes(options)
        following = chart.scan(column, bytes(options))
        assert following is not None
        column = following
    return bytes(forced)


def distance(column: Column) -> int:
    """The fewest bytes that make the text a sentence. A token edge counts as one."""
    if column.accepting:
        return 0
    fewest = None
    for state, context in column.items:  # a plain loop, as the decoder asks at every step
        within, beyond = state.distance, context.distance
        if within is None or beyond is None:
            within, beyond = _to_rule_end(state), _from_rule_end(context)
        length = within + beyond
        if fewest is None or length < fewest:
            fewest = length
    assert fewest is not None
    return fewest


def next_shortest_byte(chart: Chart, column: Column) -> tuple[int, Column] | None:
    """The first byte of a shortest completion, with its column; `None` at a token edge."""
    left = distance(column)
    for members in byte_classes_of(column):
        options = next(filter(None, (members & good for good in _PREFERRED_BYTES)), members)
        byte = (options & -options).bit_length() - 1
        following = chart.scan(column, bytes([byte]))
        if following is not None and distance(following) < left:
            return byte, following
    return None


def shortest_completion(chart: Chart, column: Column) -> bytes:
    """A shortest text that makes a sentence, up to the first token edge that it needs."""
    if distance(column) > MAX_CLOSING_BYTES:
        raise LimitError(f"the shortest completion has more than {MAX_CLOSING_BYTES:,} bytes")
    text = bytearray()
    while not column.accepting and (step := next_shortest_byte(chart, column)):
        text.append(step[0])
        column = step[1]
    return bytes(text)


def _to_rule_end(state: State) -> int:
    if state is DONE or state is ACCEPT[0]:
        return 0
    if state.distance is None:
        from_key = state.automaton.distance
        if state.is_mid_word:
            state.distance = min([len(word) + from_key(target) for word, target in state.words])
        else:
            state.distance = from_key(state.key)
    return state.distance


def _from_rule_end(context: Context) -> int:
    if context.distance is None:
        callers = _unmeasured_callers(context)
        for cycle in components([context], _unmeasured_callers) if callers else [[context]]:
            _measure(cycle)
    assert context.distance is not None
    return context.distance


def _unmeasured_callers(context: Context) -> list[Context]:
    return [caller for _, caller in context.parents if caller.distance is None]


def _measure(cycle: list[Context]) -> None:
    """Bellman-Ford over contexts that are each other's parents; mostly there is just one."""
    best = dict.fromkeys(cycle, UNREACHABLE)
    improved = True
    while improved:
        improved = False
        for context in cycle:
            for state, caller in context.parents:
                beyond = best[caller] if caller.distance is None else caller.distance
                if (length := _to_rule_end(state) + beyond) < best[context]:
                    best[context], improved = length, len(cycle) > 1
    for context, length in best.items():
        context.distance = length
