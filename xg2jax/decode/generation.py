"""A request in flight, and what it yields."""

import queue
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

FinishReason = Literal["stop", "closed", "length", "cancelled", "error"]


class TokenLogprob(NamedTuple):
    """The model's own log-probability of a token, before masks, penalties and temperature.

    `logprob` is None for a prompt's first token and for tokens that were forced, not sampled.
    `top` holds the likeliest (token id, log-probability) pairs at this place, best first.
    """

    token_id: int
    logprob: float | None
    top: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True)
class Result:
    """The output for one prompt.

    Under a grammar `text` is valid when `finish_reason` is "stop" (it ended by itself) or "closed"
    (the budget ended it). A stop token is part of `text` and `token_ids` only where the grammar
    spells it. A stop string is left out of `text`, but its tokens stay in `token_ids`.

    With `logprobs`, `stop_logprob` is the entry of a sampled stop token that is not in `token_ids`.
    `allowed_mass` is the model's probability of all the tokens that the mask allowed: one for each
    of `logprobs`, None where the token was forced, and a last one for `stop_logprob` if it is set.
    `captures` holds the grammar's captures as (name, bytes), as `GrammarMatcher.get_captures`.
    """

    text: str
    token_ids: list[int]
    finish_reason: FinishReason
    matched_stop: int | str | None
    prompt_token_ids: list[int] = field(repr=False)
    cached_tokens: int
    logprobs: list[TokenLogprob] | None
    prompt_logprobs: list[TokenLogprob] | None
    error: Exception | None
    first_token_seconds: float | None = field(compare=False)
    total_seconds: float = field(compare=False)
    stop_logprob: TokenLogprob | None = None
    allowed_mass: list[float | None] | None = None
    captures: list[tuple[str, bytes]] = field(default_factory=list)


class Delta(NamedTuple):
    """New output. Joined, the deltas are the result's text and ids; the last one has `result`."""

    text: str
    token_ids: list[int]
    result: Result | None = None


class Generation:
    """The caller's end of a submitted request: wait for it, iterate over it or cancel it."""

    def __init__(self, on_cancel: Callable[[], None]) -> None:
        self.cancel_requested = False
        self._on_cancel = on_cancel
        # All but the last wait as plain (text, *token_ids). The garbage collector stops tracking
        # those, whereas unread deltas would set off a full collection every few hundred steps.
        self._deltas: queue.SimpleQueue[Delta | tuple[Any, ...]] = queue.SimpleQueue()
        self._finished = threading.Event()
        self._result: Result | None = None

    def done(self) -> bool:
        return self._finished.is_set()

    def cancel(self) -> None:
        """Ends the request at the next step; its result keeps the output so far."""
        if not self.done():
            self.cancel_requested = True
            self._on_cancel()

    def wait(self, timeout: float | None = None) -> Result:
        """The result, also of a request that failed. Ctrl-C while waiting cancels the request."""
        try:
            self._finished.wait(timeout)
        except BaseException:
            self.cancel()
            raise
        if self._result is None:
            raise TimeoutError(f"the request is still running after {timeout} seconds")
        return self._result

    def result(self, timeout: float | None = None) -> Result:
        """As `wait`, but a request that failed raises its error."""
        result = self.wait(timeout)
        if result.error is not None:
            raise result.error
        return result

    def __iter__(self) -> Iterator[Delta]:
        """The deltas, each to one reader. Leaving early cancels the request."""
        try:
            while not isinstance(delta := self._deltas.get(), Delta):
                yield Delta(delta[0], list(delta[1:]))
            self._deltas.put(Delta("", [], delta.result))  # So that a second pass ends too.
            self.result()
            yield delta
        finally:
            self.cancel()

    def _publish(self, text: str, token_ids: list[int], result: Result | None) -> None:
        """For the decoder only."""
        if result is None:
            self._deltas.put((text, *token_ids))
        else:
            self._result = result
            self._finished.set()
            self._deltas.put(Delta(text, token_ids, result))
