"""The host's side of one run of the decode loop."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import jax
import numpy as np
import numpy.typing as npt

from xg2jax.decode.bitmasks import Mask
from xg2jax.decode.errors import DecodeError
from xg2jax.decode.host_calls import register_host
from xg2jax.decode.loop import EMPTY_MASK, MOST_UNREPORTED_STEPS
from xg2jax.decode.row import Row
from xg2jax.decode.sampling import NO_TOKEN
from xg2jax.decode.scores import unpack_scores
from xg2jax.decode.worker import CALLBACK_EXIT_SECONDS, Worker

Integers = npt.NDArray[np.int32]
Floats = npt.NDArray[np.float32]

# While no row needs masks, about this long passes between two calls. Streaming, cancelling and
# new requests wait as long.
REPORT_SECONDS = 0.02
_FAULTS = {
    NO_TOKEN: "the model's logits are not finite at the allowed tokens",
    EMPTY_MASK: "the grammar allows no token of this vocabulary here",
}


def _fault(code: int, row: Row) -> DecodeError:
    message, size = _FAULTS[code], getattr(row.request.grammar, "stack_size", None)
    if code == EMPTY_MASK and size and row.table_state is not None:
        message = f"the text nests too deep for stack_size={size}, or {message}"
    return DecodeError(message)


class LoopHost:
    """Answers the loop's two calls, and leaves all work on the rows to the worker.

    The device waits only for the masks, so they come first. The rest of a step's work (the closing
    check, stop strings, text and streaming) follows them. If it ends a row, that mask is wasted.

    The rows are fixed: any change makes the loop leave. On a mesh every local device makes each
    call, in no fixed order. Neither call may raise, since the other devices would wait for this
    one; an error is kept for `finish`, and the loop leaves.
    """

    def __init__(
        self,
        seats: Sequence[Row | None],
        mask_words: int,
        worker: Worker,
        is_interrupted: Callable[[], bool],
    ) -> None:
        self.handle = register_host(self)
        self.steps = 0
        self._rows = [(seat, row) for seat, row in enumerate(seats) if row is not None]
        self._masked = [(seat, row) for seat, row in self._rows if row.needs_host_masks]
        self.needs_masks = bool(self._masked)
        # A forward pass begun before the rows have their tokens is wasted on one that jumps.
        self._is_serial = not worker.overlap or any(r.request.jump_forward for _, r in self._masked)
        self._shares_cores = jax.default_backend() == "cpu"
        self._worker = worker
        self._is_interrupted = is_interrupted
        self._lock = threading.Lock()
        self._error: BaseException | None = None
        self._has_changed = False  # Whether a row has ended or jumped.
        self._interval = 1
        self._reported_at = time.perf_counter()
        # Even steps use the first half, and odd ones the second: one device may still want a step's
        # masks when the next are begun. A matcher keeps its view of one array, but not of two.
        self._seat_count = len(seats)
        self._masks = np.empty((2 * len(seats), mask_words), np.int32)
        self._temperatures = np.zeros(2 * len(seats), np.float32)
        self._mask_errors: dict[Row, Exception] = {}
        self._collected = threading.Event()
        self._last_job = self._submit(self._fill_masks, 0)
        self._filled = [self._last_job] * 2

    def collect_masks(self, step: Integers, row_ids: Integers, _logit: Any) -> tuple[Mask, Floats]:
        parity = int(step) % 2
        first = parity * self._seat_count + int(row_ids[0])
        own = slice(first, first + len(row_ids))
        self._filled[parity].result()
        self._collected.set()
        return self._masks[own], self._temperatures[own]

    def report_steps(self, steps: Integers, is_last: Integers, records: Integers) -> np.int32:
        """Takes the steps since the last report. Returns how many are to follow before the next."""
        with self._lock:
            if count := int(steps) - self.steps:
                self.steps += count
                try:
                    self._interval = self._hand_over(records[:, :count].copy(), bool(is_last))
                except BaseException as error:
                    self._interval, self._error = 0, error
            return np.int32(self._interval)

    def finish(self) -> None:
        """Waits until the rows have all their tokens, and raises an error that was no one row's."""
        self._collected.set()
        self._last_job.result()
        if self._error is not None:
            raise self._error

    def _hand_over(self, records: Integers, is_last: bool) -> int:
        self._last_job.result()  # The device gets no more than one report ahead.
        if self._is_serial:
            self._take_steps(records)
        is_last = is_last or self._has_changed or self._error is not None or self._is_interrupted()
        # A run's first step may hold a request's first token, which is not kept waiting.
        if self.needs_masks and self.steps > 1 and not (is_last or self._is_serial):
            self._start_masks(records[:, 0, 0].tolist(), pause=True)
            self._collected.clear()
            self._last_job = self._submit(self._take_steps_later, records)
            return 1
        if not self._is_serial:
            self._last_job = self._submit(self._take_steps, records, pause=not is_last)
        if is_last:
            return 0
        if self.needs_masks:
            self._start_masks(None, pause=self._is_serial)
            return 1
        earlier, self._reported_at = self._reported_at, time.perf_counter()
        step_seconds = max(self._reported_at - earlier, 1e-9) / records.shape[1]
        return min(max(int(REPORT_SECONDS / step_seconds), 1), MOST_UNREPORTED_STEPS)

    def _start_masks(self, untaken: list[int] | None, *, pause: bool) -> None:
        parity = self.steps % 2
        self._last_job = self._submit(self._fill_masks, parity, untaken, pause=pause)
        self._filled[parity] = self._last_job

    def _take_steps_later(self, records: Integers) -> None:
        # A CPU's forward pass fills every core, and its sampling does not. On an accelerator
        # sampling is too short to hide anything.
        if self._shares_cores and self._collected.wait(REPORT_SECONDS):
            time.sleep(CALLBACK_EXIT_SECONDS)
        self._take_steps(records)

    def _submit(self, job: Callable[..., None], *given: Any, pause: bool = False) -> Future[None]:
        return self._worker.submit(partial(self._keep_error, job, *given), from_callback=pause)

    def _keep_error(self, job: Callable[..., None], *given: Any) -> None:
        try:
            job(*given)
        except BaseException as error:
            self._error = self._error or error

    def _take_steps(self, records: Integers) -> None:
        for step in records.swapaxes(0, 1):
            token_ids, scores = step[:, 0].tolist(), unpack_scores(step[:, 1:])
            for seat, row in self._rows:
                if row.is_live:
                    try:
                        if token_ids[seat] < 0:
                            raise self._mask_errors.get(row) or _fault(token_ids[seat], row)
                        row.take_sample(token_ids[seat], scores, seat)
                    except Exception as error:
                        row.fail(error)
        self._has_changed = not all(row.is_live and row.is_caught_up for _, row in self._rows)

    def _fill_masks(self, parity: int, untaken: list[int] | None = None) -> None:
        """`untaken` holds each seat's last token, if the rows do not have it yet."""
        for seat, row in self._masked:
            index = parity * self._seat_count + seat
            if not row.is_live:
                self._masks[index] = -1  # Its token is dropped, but must not look like a fault.
                continue
            try:
                after = None if untaken is None else untaken[seat]
                self._temperatures[index] = row.fill_mask(self._masks, index, after)
            except Exception as error:
                # The row fails when this mask is used, as it may end before. That is also the same
                # step in every process, though one that is leaving the loop fills no masks.
                self._masks[index], self._mask_errors[row] = 0, error
