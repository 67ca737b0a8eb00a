"""A row's grammar: its masks, and the promise that the output can be closed within the budget.

Invariant while `is_steering`: some completion of the output fits in the tokens that are left. A
token is tried first and taken back if it breaks that, because one token can open an object whose
shortest form is long. So nothing changes until the budget is really about to fail.

The check has three stages, cheapest first. A token holds at least a byte, so the completion's
length in bytes settles it far from the end. Nearer, the end of the last completion found mostly
still is one. Only if not is the grammar searched again.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from xg2jax.decode.bitmasks import Mask, accept_or_raise, fill_from_matcher
from xg2jax.decode.exact_tokens import longest_matches
from xg2jax.earley.chart import Column
from xg2jax.engine import CompiledGrammar, GrammarMatcher
from xg2jax.models import Tokenizer


class _Step(NamedTuple):
    """A token of a completion, with the bytes that are left and the parser's column after it."""

    token_id: int
    bytes_left: int
    column: Column


class Constraint:
    def __init__(
        self,
        grammar: CompiledGrammar | GrammarMatcher,
        stop_ids: Sequence[int],
        tokenizer: Tokenizer,
    ) -> None:
        if isinstance(grammar, CompiledGrammar):
            same = set(grammar.tokenizer_info.stop_token_ids) == set(stop_ids)
            grammar = GrammarMatcher(grammar, override_stop_tokens=None if same else list(stop_ids))
        self.matcher = grammar
        self.is_steering = False
        self._is_ahead = False  # Whether the matcher has a token that is yet to be checked.
        self._closing: list[_Step] | None = None  # A completion from here, if one is at hand.
        self._last_found: list[_Step] = []
        self._tokenizer = tokenizer

    def start_steering(self, budget: int) -> None:
        """Promises a complete output, unless even the shortest does not fit."""
        self.is_steering = self._can_close_within(budget)

    def accept_ahead(self, token_id: int) -> None:
        """The part of `accept_within` that the next mask needs. That call must follow."""
        accept_or_raise(self.matcher, token_id)
        self._is_ahead = True

    def accept_within(self, token_id: int, budget: int) -> bool:
        """Takes a token, unless that leaves no completion of at most `budget` more tokens."""
        if not self._is_ahead:
            accept_or_raise(self.matcher, token_id)
        self._is_ahead = False
        if not self.is_steering or self.matcher.is_terminated():
            return True
        earlier = self._closing
        self._closing = earlier[1:] if earlier and earlier[0].token_id == token_id else None
        if self._can_close_within(budget):
            return True
        self.matcher.rollback()
        self._closing = earlier or self._find_closing(budget + 1)
        if self._closing is not None:
            return False
        # Only a vocabulary that lacks some single bytes can break the promise.
        self.is_steering = False
        return self.accept_within(token_id, budget)

    def close(self) -> list[int]:
        """After `accept_within` has refused a token: the tokens that end the output instead."""
        assert self._closing is not None
        for step in self._closing:
            accept_or_raise(self.matcher, step.token_id)
        return [step.token_id for step in self._closing]

    def allows_only(self, tokens: Mask) -> bool:
        masks = np.empty((1, len(tokens)), np.int32)
        fill_from_matcher(self.matcher, masks, 0)
        return not (masks[0] & ~tokens).any()

    def was_complete(self, tokens_back: int, then: bytes) -> bool:
        """Whether the output without its last tokens, and with `then` added, is complete."""
        earlier = self.matcher.fork()
        earlier.rollback(tokens_back)
        return earlier.accept_string(then) and earlier.is_completed()

    def _can_close_within(self, budget: int) -> bool:
        if self._closing is not None or (length := self.matcher.bytes_to_complete()) <= budget:
            return True
        self._closing = self._reuse_closing(length, budget) or self._find_closing(budget)
        self._last_found = self._closing or self._last_found
        return self._closing is not None

    def _reuse_closing(self, length: int, budget: int) -> list[_Step] | None:
        """Tokens for the last `length` bytes of the last completion, if they are one too."""
        found = self._last_found
        start = bisect_right(found, -length, key=lambda step: -step.bytes_left)
        if start == len(found):
            return None
        cut, kept = found[start], found[start + 1 :]  # Only the first token may be cut.
        text = self._tokenizer.token_bytes[cut.token_id][cut.bytes_left - length :]
        first = longest_matches(self._tokenizer, text)
        if not first or len(text) + cut.bytes_left < length or len(first) + len(kept) > budget:
            return None
        closing = []
        for step in self._try(chain(first, (step.token_id for step in kept)), length):
            closing.append(step)
            taken = len(closing) - len(first)
            if taken >= 0 and step.column is found[start + taken].column:
                return closing + kept[taken:]  # From the same column the rest goes as it did.
        is_whole = len(closing) == len(first) + len(kept)
        return closing if is_whole and closing[-1].column.accepting else None

    def _find_closing(self, budget: int) -> list[_Step] | None:
        """The matcher's closing tokens, and a stop token if the grammar ends by spelling one."""
        closing = self.matcher.find_closing_tokens(budget)
        if closing is None:
            return None
        trial = self.matcher.fork()
        for token_id in closing:
            accept_or_raise(trial, token_id)
        if not trial.is_completed():
            closing = [*closing, next(filter(trial.accept_token, trial.stop_token_ids))]
        length = sum(len(self._tokenizer.token_bytes[token_id]) for token_id in closing)
        return list(self._try(closing, length)) if len(closing) <= budget else None

    def _try(self, token_ids: Iterable[int], length: int) -> Iterator[_Step]:
        """The steps from here over tokens of `length` bytes in all, up to one that is refused."""
        trial, token_bytes = self.matcher.fork(), self._tokenizer.token_bytes
        for token_id in token_ids:
            if not trial.accept_token(token_id):
                return
            length -= len(token_bytes[token_id])
            yield _Step(token_id, length, trial._column)
