"""A state of a rule's automaton: the Earley parser's dotted rule (section 3.4).

The paper calls a rule's automaton an FSM, and a state that can read a terminal *scannable*.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from xg2jax.automata.edges import NO_EDGES, Edges, bytes_in
from xg2jax.grammar.expr import Expr, Tokens

if TYPE_CHECKING:
    from xg2jax.automata.automaton import Automaton

# Literal bytes, and the key of the state after them.
Word = tuple[bytes, Hashable]
# States that were reached, each with the offset in the input at which it was.
Arrivals = Sequence[tuple["State", int]]

_NO_ENTRIES: dict[Any, Any] = {}


class State:
    """What a rule can do next. Edges name their targets by key; `automaton.state(key)` builds one.

    A state `scans` if it has edges that consume input:
    - `edges` on single bytes, or `words` on whole literals, but not both;
    - `tokens`, each on one whole token of a set.

    A state `exits` if the parser can leave it without input:
    - it is `final`, so the rule is complete;
    - it has `calls`, each a rule to predict and the key to return to;
    - it has `epsilons`, edges to other keys.

    A state that calls a nullable rule also has an epsilon edge over it. Every state lies on a path
    to a final one. Byte edges never lead to a state with words. There are no subclasses, since
    Python is quickest where a loop sees only one type.
    """

    __slots__ = (
        *("_edges", "automaton", "base", "calls", "clamped_key", "distance", "entries"),
        *("epsilons", "exits", "final", "key", "may_read_control", "scans", "self_loop"),
        *("summaries", "tokens", "words"),
    )
    automaton: "Automaton"

    def __init__(
        self,
        final: bool = False,
        edges: Edges | None = NO_EDGES,
        words: Sequence[Word] = (),
        calls: Sequence[tuple[Expr, Hashable]] = (),
        epsilons: Sequence[Hashable] = (),
        tokens: Sequence[tuple[Tokens, Hashable]] = (),
        base: "State | None" = None,
    ) -> None:
        """`edges=None` stands for byte edges that the automaton's machine builds on demand."""
        self.final = final
        self._edges = edges
        self.words = words
        self.calls = calls
        self.epsilons = epsilons
        self.tokens = tokens
        self.base = base  # a more widely shared state, from whose mask entries ours can be derived
        self.scans = bool(words or edges is None or edges[1] or tokens)
        self.exits = final or bool(calls or epsilons)
        self.key: Any = None
        self.clamped_key: Hashable | None = None  # see `clamped`
        # These only remember what has been worked out.
        self.entries = _NO_ENTRIES  # its mask entries, by cursor
        self.summaries = _NO_ENTRIES  # and its summaries
        self.self_loop = b""  # bytes that lead back here
        self.may_read_control: bool | None = None  # whether a control token may start here
        self.distance: int | None = None  # to the rule's end; filled in by `earley.completion`

    @property
    def edges(self) -> Edges:
        return self._edges or self.automaton.machine.edges(self)

    def keep_edges(self, edges: Edges) -> Edges:
        """From now on the state reads along `edges`, and no longer through its machine."""
        self._edges = edges
        return edges

    def clamped(self) -> "State":
        """This state with its repetition counts clamped to what one token can use up (section 3.6).

        No token tells the two apart, so all states with the same clamped one share its entries.
        """
        return self if self.clamped_key is None else self.automaton.state(self.clamped_key)

    def read(self, data: bytes, at: int, may_finish: bool = True) -> Arrivals:
        """Scan `data[at:]`, up to its end or to the first state that exits.

        Without `may_finish` nothing can follow the rule, so being final is no reason to pause.
        """
        if self.words:
            return self._read_words(data, at)
        if self._edges is None:
            arrivals = self.automaton.machine.read(self, data, at)
            if arrivals is not None:
                return arrivals
        state, end = self, len(data)
        while at < end:
            edges = state._edges or state.edges
            index = edges[0].row[data[at]]
            if index < 0:
                return ()
            automaton, key = state.automaton, edges[1][index]
            reached = automaton.states.get(key) or automaton.state(key)
            at += 1
            if reached.exits and (may_finish or reached.calls or reached.epsilons):
                return ((reached, at),)
            if reached.self_loop:
                at = end - len(data[at:].lstrip(reached.self_loop))
            elif reached is state:
                state.self_loop = bytes_in(edges[0].sets[index])
            state = reached
        return ((state, at),)

    def _read_words(self, data: bytes, at: int) -> Arrivals:
        text = data[at:]
        first, size = text[0], len(text)
        arrivals, unfinished = [], []
        for word, target in self.words:
            if word[0] != first:
                continue
            if len(word) > size:
                if word.startswith(text):
                    unfinished.append((word[size:], target))
            elif text.startswith(word):
                arrivals.append((self.automaton.state(target), at + len(word)))
        if unfinished:
            arrivals.append((self.automaton.mid_word(tuple(unfinished)), at + size))
        return arrivals

    def read_literally(self, data: bytes, at: int) -> Arrivals:
        """As `read`, but only along the grammar's literal text, as control and stop tokens must."""
        if self.words:
            return self._read_words(data, at)
        state = self
        for byte in data[at:]:
            if not state.may_read_literally(bytes([byte])):
                return ()
            if (key := state.automaton.machine.literal_target(state.key, byte)) is None:
                return ()
            state = state.automaton.state(key)
            at += 1
            if state.exits:
                break
        return ((state, at),)

    def may_read_literally(self, first_bytes: bytes) -> bool:
        """A quick test. If it fails, no literal text here starts with one of `first_bytes`."""
        for word, _ in self.words:
            if word[0] in first_bytes:
                return True
        if self.words or not self.scans or not self.automaton.machine.has_literals:
            return False
        return bool(first_bytes.translate(None, self.edges.classes.dead))

    @property
    def is_mid_word(self) -> bool:
        """Part of the way through its words. Then what is left of them serves as its key."""
        return self.key is self.words

    def next_bytes(self) -> bytes:
        if self.words:
            return bytes({word[0] for word, _ in self.words})
        return self.edges.classes.live

    def targets(self) -> Iterator[Hashable]:
        """The keys of all the states of this automaton that come next, after whole words."""
        yield from self.edges.targets
        yield from self.epsilons
        for _, key in (*self.words, *self.calls, *self.tokens):
            yield key


# The one state that can only finish, whatever the rule. It has no automaton.
DONE = State(final=True)


def calling(*calls: tuple[Expr, Hashable]) -> State:
    """A state that only makes `calls`, and steps over those that are nullable."""
    epsilons: tuple[Hashable, ...] = ()
    for callee, key in calls:
        if callee.nullable:
            epsilons += (key,)
    return State(False, NO_EDGES, (), calls, epsilons)
