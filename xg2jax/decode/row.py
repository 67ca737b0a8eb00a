"""One request's state on the host: its tokens, its text, and the decision when it ends."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
import numpy.typing as npt

from xg2jax.decode.bitmasks import Mask, accept_or_raise, pack_mask
from xg2jax.decode.constraint import Constraint
from xg2jax.decode.errors import RequestError
from xg2jax.decode.exact_tokens import encode_exactly
from xg2jax.decode.generation import FinishReason, Generation, Result, TokenLogprob
from xg2jax.decode.output_text import OutputText
from xg2jax.decode.request import Request
from xg2jax.decode.sampling import DRAWS_PER_TOKEN
from xg2jax.decode.scores import Scores
from xg2jax.engine import CompiledGrammar, GrammarMatcher
from xg2jax.grammar.errors import Xg2jaxError
from xg2jax.models import Tokenizer

_HEADROOM_TOKENS = 128  # Room for output that a new cache leaves, if the budget is that large.


class Row:
    """Made, and checked, on the caller's thread; from `start` on it belongs to the decoder."""

    def __init__(
        self,
        request: Request,
        grammar: CompiledGrammar | GrammarMatcher | None,
        tokenizer: Tokenizer,
        context_length: int,
        seed: int,
        generation: Generation,
    ) -> None:
        self.request, self.grammar, self.generation = request, grammar, generation
        self._tokenizer = tokenizer
        self._submitted_at = time.perf_counter()
        prompt, prefix = request.prompt, request.output_prefix
        prompt = tokenizer.encode(prompt) if isinstance(prompt, str) else prompt
        prefix = encode_exactly(tokenizer, prefix) if isinstance(prefix, str) else prefix
        self.token_ids = self._checked_ids("prompt", prompt)
        self.prompt_length = len(self.token_ids)
        self._prefix = self._checked_ids("output_prefix", prefix)
        self.bias_ids = self._checked_ids("logit_bias", list(request.logit_bias or ()))
        self._budget = min(request.max_tokens, context_length - self.prompt_length)
        self._check_lengths(context_length)
        self.full_length = self.prompt_length + self._budget
        self.least_length = 0  # Makes the cache at least this long, to compile for that ahead.

        own_stops = self._checked_ids("stop_token_ids", request.stop_token_ids)
        self.stop_ids = list(dict.fromkeys([*tokenizer.stop_token_ids, *own_stops]))
        if isinstance(grammar, GrammarMatcher) and {*grammar.stop_token_ids} != {*self.stop_ids}:
            raise RequestError(f"the matcher must have the request's stop tokens, {self.stop_ids}")
        self.heeded_stop_ids = frozenset(own_stops if request.ignore_eos else self.stop_ids)
        self.ending_ids = self.heeded_stop_ids if grammar is None else frozenset(self.stop_ids)
        # Set while its masks come from the batch's tables.
        self.table_state: npt.NDArray[np.int32] | None = None

        self.computed = 0  # How many of `token_ids` the row's cache holds.
        self.cached_tokens = 0
        self.finish_reason: FinishReason | None = None
        self.error: Exception | None = None
        self._matched_stop: int | str | None = None
        self._constraint: Constraint | None = None
        self._random = np.random.default_rng(seed % 2**128)
        self._draws = np.empty((0, DRAWS_PER_TOKEN), np.float32)
        self._used_draws = 0
        self._text = OutputText(request.stop_strings)
        self._logprobs: list[TokenLogprob | None] = []  # One per output token, if it was scored.
        self._stop_logprob: TokenLogprob | None = None
        self._allowed_mass: dict[int, float] = {}  # By index in the output.
        self._prompt_logprobs = [TokenLogprob(self.token_ids[0], None)]
        self._streamed = self.prompt_length
        self._first_token_seconds: float | None = None

    @property
    def is_live(self) -> bool:
        return self.finish_reason is None

    @property
    def needs_host_masks(self) -> bool:
        return self.grammar is not None and self.table_state is None

    @property
    def is_abandoned(self) -> bool:
        return self.finish_reason in ("cancelled", "error")

    @property
    def wanted_length(self) -> int:
        """How many slots a new cache should have for this row."""
        return max(len(self.token_ids) + min(self.tokens_left, _HEADROOM_TOKENS), self.least_length)

    @property
    def reusable_tokens(self) -> list[int]:
        """What may come from the prefix cache: not a token whose logits are needed."""
        first_scored = self.request.prompt_logprobs_from
        return self.token_ids[: -1 if first_scored is None else max(first_scored - 1, 0)]

    @property
    def tokens_left(self) -> int:
        return self._budget - len(self._logprobs)

    @property
    def is_caught_up(self) -> bool:
        """Whether the loop can take the row: only the last token is missing from its cache."""
        return self.computed == len(self.token_ids) - 1

    @contextmanager
    def own_errors(self) -> Iterator[None]:
        """An error inside this block fails this row and no other."""
        try:
            yield
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        self.finish_reason, self.error = "error", self.error or error

    def start(self) -> None:
        """Everything that adds tokens before the first sample: the forced prefix, a first jump."""
        if self.grammar is not None:
            self._constraint = Constraint(self.grammar, self.stop_ids, self._tokenizer)
        for token_id in self._prefix:
            if self._constraint is not None:
                accept_or_raise(self._constraint.matcher, token_id)
            self._append(token_id)
        if self.request.jump_forward or self.tokens_left == 0:
            self._start_steering()
        if self.tokens_left == 0:
            self._finish_at_budget()
        self._jump_and_stream()

    def prepare(self) -> None:
        """The rest of `start`, which can run during prefill."""
        if self.is_live and not self.request.jump_forward:
            self._start_steering()

    def build_ahead(self) -> None:
        if self.needs_host_masks and isinstance(self.grammar, CompiledGrammar):
            with suppress(Xg2jaxError):  # It is raised again if the output needs that entry.
                self.grammar.build_ahead()

    def next_draws(self, count: int) -> npt.NDArray[np.float32]:
        """The random numbers of the next samples. They depend on the seed and on nothing else."""
        unused = self._draws[self._used_draws :]
        more = self._random.random((count - len(unused), DRAWS_PER_TOKEN), np.float32)
        self._draws, self._used_draws = np.concatenate([unused, more]), 0
        return self._draws

    def fill_mask(self, masks: Mask, index: int, after: int | None = None) -> float:
        """Writes the next token's mask, and returns its temperature.

        `after` is a sampled token, and no stop token, that `take_sample` is yet to be given.
        """
        assert self._constraint is not None
        if after is not None:
            self._constraint.accept_ahead(after)
        matcher = self._constraint.matcher
        matcher.fill_next_token_bitmask(masks, index)
        temperature = matcher._rule_temperature  # the request's is the default here
        return self.request.temperature if temperature is None else temperature

    def take_sample(self, token_id: int, scores: Scores, index: int) -> None:
        self.computed += 1
        self._used_draws += 1
        if self.request.logprobs is None:
            self._advance(token_id)
        else:
            self._allowed_mass[len(self._logprobs)] = math.exp(scores.log_allowed_mass[index])
            self._advance(token_id, self._read_score(token_id, scores, index))
        self._jump_and_stream()

    def take_prompt_scores(self, scores: Scores, start: int, count: int) -> None:
        """The scores of a chunk of `count` tokens that was computed from slot `start`."""
        scored = self.token_ids[start + 1 : min(start + 1 + count, self.prompt_length)]
        self._prompt_logprobs += [
            self._read_score(token_id, scores, index) for index, token_id in enumerate(scored)
        ]

    def publish_result(self) -> None:
        captures = []
        if self._constraint is not None and self.error is None:
            with self.own_errors():
                captures = self._constraint.matcher.get_captures()
        assert self.finish_reason is not None
        first_scored = self.request.prompt_logprobs_from
        prompt_logprobs = None
        if first_scored is not None and self.computed >= self.prompt_length - 1:
            unscored = self.prompt_length - len(self._prompt_logprobs)
            prompt_logprobs = self._prompt_logprobs[first_scored - unscored :]
        result = Result(
            text=self._text.spelled.decode(errors="replace"),
            token_ids=self.token_ids[self.prompt_length :],
            finish_reason=self.finish_reason,
            matched_stop=self._matched_stop,
            prompt_token_ids=self.token_ids[: self.prompt_length],
            cached_tokens=self.cached_tokens,
            logprobs=None if self.request.logprobs is None else self._output_logprobs(),
            prompt_logprobs=prompt_logprobs,
            error=self.error,
            first_token_seconds=self._first_token_seconds,
            total_seconds=time.perf_counter() - self._submitted_at,
            stop_logprob=None if self.request.logprobs is None else self._stop_logprob,
            allowed_mass=None if self.request.logprobs is None else self._masses(),
            captures=captures,
        )
        self._stream(result)

    def _output_logprobs(self) -> list[TokenLogprob]:
        pairs = zip(self.token_ids[self.prompt_length :], self._logprobs, strict=True)
        return [score or TokenLogprob(token_id, None) for token_id, score in pairs]

    def _masses(self) -> list[float | None]:
        scores = self._logprobs + ([self._stop_logprob] if self._stop_logprob else [])
        return [self._allowed_mass[index] if score else None for index, score in enumerate(scores)]

    def _start_steering(self) -> None:
        if self._constraint is not None and self.request.close_within_budget:
            self._constraint.start_steering(self.tokens_left)

    def _advance(self, token_id: int, score: TokenLogprob | None = None) -> None:
        """Takes a token that the mask allowed, and ends the row if it is time."""
        constraint = self._constraint
        if token_id in self.ending_ids:
            if constraint is not None and not constraint.matcher.is_completed():
                accept_or_raise(constraint.matcher, token_id)
                self._append(token_id, score)  # The grammar spells this stop token.
            else:
                self._stop_logprob = score
            self.finish_reason, self._matched_stop = "stop", token_id
        elif constraint is None or constraint.accept_within(token_id, self.tokens_left - 1):
            new_bytes = self._append(token_id, score)
            if self.request.stop and len(self._logprobs) > self.request.min_tokens:
                self._matched_stop = self._text.cut_at_stop(new_bytes, self._may_end_at)
            if self._matched_stop is not None:
                self.finish_reason = "stop"
            elif self.tokens_left == 0:
                self._finish_at_budget()
        else:
            for closing_id in constraint.close():
                self._append(closing_id)
            self.finish_reason = "closed"

    def _finish_at_budget(self) -> None:
        constraint = self._constraint
        if constraint is None or not constraint.matcher.is_completed():
            self.finish_reason = "length"
        elif constraint.allows_only(pack_mask(self.stop_ids, self._tokenizer.vocab_size)):
            self.finish_reason = "stop"
        else:
            self.finish_reason = "closed" if constraint.is_steering else "length"

    def _may_end_at(self, byte_offset: int) -> bool:
        """A stop string must not turn valid output into invalid."""
        if self._constraint is None:
            return True
        spelled, token_start, tokens_back = self._text.spelled, len(self._text.spelled), 0
        while token_start > byte_offset:
            tokens_back += 1
            token_start -= len(self._tokenizer.token_bytes[self.token_ids[-tokens_back]])
        return self._constraint.was_complete(tokens_back, bytes(spelled[token_start:byte_offset]))

    def _append(self, token_id: int, score: TokenLogprob | None = None) -> int:
        """Adds a token to the output, and says how many bytes of text that added."""
        spelled = self._tokenizer.token_bytes[token_id]
        if (
            token_id in self._tokenizer.special_token_ids
            and self.request.skip_special_tokens
            and self.grammar is None
            and spelled.decode() not in self.request.stop_strings
        ):
            spelled = b""
        self.token_ids.append(token_id)
        self._logprobs.append(score)
        self._text.spelled += spelled
        return len(spelled)

    def _jump_and_stream(self) -> None:
        if self.is_live and self.request.jump_forward and self._constraint is not None:
            for token_id in self._constraint.matcher.find_jump_forward_tokens():
                if self.is_live:
                    self._advance(token_id)
        if len(self.token_ids) > self._streamed:
            if self._first_token_seconds is None:
                self._first_token_seconds = time.perf_counter() - self._submitted_at
            self._stream(None)

    def _stream(self, result: Result | None) -> None:
        text = self._text.release(final=result is not None)
        self.generation._publish(text, self.token_ids[self._streamed :], result)
        self._streamed = len(self.token_ids)

    def _read_score(self, token_id: int, scores: Scores, index: int) -> TokenLogprob:
        count = self.request.logprobs or 0
        top_ids, top_logprobs = scores.top_ids[index, :count], scores.top_logprobs[index, :count]
        pairs = zip(top_ids.tolist(), top_logprobs.tolist(), strict=True)
        top = tuple(pair for pair in pairs if pair[0] >= 0)
        return TokenLogprob(token_id, float(scores.logprob[index]), top)

    def _checked_ids(self, name: str, value: Sequence[int]) -> list[int]:
        if max(value, default=0) >= self._tokenizer.vocab_size:
            raise RequestError(
                f"{name} holds token {max(value)}, but the model has only "
                f"{self._tokenizer.vocab_size} tokens"
            )
        return [int(token_id) for token_id in value]

    def _check_lengths(self, context_length: int) -> None:
        if not self.token_ids:
            raise RequestError("the prompt is empty")
        if self._budget < min(self.request.max_tokens, 1):
            raise RequestError(
                f"the prompt has {self.prompt_length} tokens, which leaves no room in the "
                f"context of {context_length} (the model's, or what kv_cache_bytes holds)"
            )
        if len(self._prefix) > self._budget:
            raise RequestError(
                f"output_prefix has {len(self._prefix)} tokens, but the output has room for "
                f"{self._budget}"
            )
        if (self.request.prompt_logprobs_from or 0) > self.prompt_length:
            raise RequestError(
                f"prompt_logprobs_from is {self.request.prompt_logprobs_from}, but the prompt "
                f"has {self.prompt_length} tokens"
            )
