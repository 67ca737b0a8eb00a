"""Streaming, joining a running batch, cancelling, and the overlap of masks with the model.

Each test waits on events, never on the clock; the time-outs only keep a failure from hanging.
"""

import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import jax
import pytest

from tests.support.decoding import hooked, plain_greedy
from tests.support.tiny_model import tiny_checkpoint
from xg2jax.decode import LLM, Generation, Request, batch, loop_host
from xg2jax.decode.host_calls import call_host, register_host
from xg2jax.decode.loop_host import LoopHost
from xg2jax.engine import CompiledGrammar
from xg2jax.models import load_model
from xg2jax.models.llama import Llama

PATIENCE = 60


class Gate:
    """A matcher's hook that holds the loop at its third mask until it is opened."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self, filled, mask):
        if filled == 3:
            self.reached.set()
            assert self.opened.wait(PATIENCE)


def test_deltas_add_up_to_the_result_in_whole_characters(llm):
    grammar = llm.compiler.compile_regex("[é€😀]{6}END.")
    deltas = list(llm.stream("s", grammar, max_tokens=60, temperature=1.0, seed=0))
    result = deltas[-1].result
    assert "".join(delta.text for delta in deltas) == result.text
    assert [i for delta in deltas for i in delta.token_ids] == result.token_ids
    assert [delta.result for delta in deltas[:-1]] == [None] * len(result.token_ids)


def test_deltas_arrive_while_the_loop_runs_and_leaving_cancels(llm):
    gate = Gate()
    generation = llm.submit(Request("s", hooked(gate), max_tokens=100))
    deltas = iter(generation)
    first = next(deltas)
    with pytest.raises(TimeoutError):
        generation.result(timeout=0)
    deltas.close()
    gate.opened.set()
    result = generation.result(PATIENCE)
    assert result.finish_reason == "cancelled"
    assert result.text.startswith(first.text)
    assert len(result.token_ids) <= 3


def test_a_new_request_joins_the_running_batch(llm):
    gate = Gate()
    running = llm.submit(Request("long", hooked(gate), max_tokens=100))
    assert gate.reached.wait(PATIENCE)
    was_running = []
    late = hooked(lambda filled, mask: was_running.append(not running.done()))
    joined = llm.submit(Request("short", late, max_tokens=5))
    gate.opened.set()
    grammar = llm.compiler.compile_regex("[a-z]{1000}")
    assert joined.result(PATIENCE).token_ids == plain_greedy("short", 5, grammar)
    assert running.result(PATIENCE).token_ids == plain_greedy("long", 100, grammar)
    assert was_running == [True] * 5


def test_many_threads_share_one_llm(llm):
    prompts = [f"thread {number}" for number in range(24)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda prompt: llm.generate(prompt, max_tokens=6)[0], prompts))
    assert [each.token_ids for each in results] == [plain_greedy(each, 6) for each in prompts]


def test_close_returns_while_other_threads_submit(llm):
    llm.warm_up([1, 4], max_tokens=1)
    stop, started = threading.Event(), threading.Event()

    def keep_two_running():
        running = llm.submit(Request("a", max_tokens=20, ignore_eos=True))
        while not stop.is_set():
            ending, running = running, llm.submit(Request("a", max_tokens=200, ignore_eos=True))
            started.set()
            ending.cancel()
            ending.wait()

    with ThreadPoolExecutor(2) as pool:
        submitting = pool.submit(keep_two_running)
        try:
            assert started.wait(PATIENCE)
            pool.submit(llm.close).result(PATIENCE)
        finally:
            stop.set()
        submitting.result()


def test_free_rows_call_the_host_once_in_many_steps(llm, monkeypatch):
    calls, report_steps = [], LoopHost.report_steps

    def spy(host, steps, *rest):
        calls.append(int(steps))
        return report_steps(host, steps, *rest)

    llm.warm_up(1, max_tokens=1)
    monkeypatch.setattr(loop_host, "REPORT_SECONDS", 1e6)
    monkeypatch.setattr(LoopHost, "report_steps", spy)
    monkeypatch.setattr(LoopHost, "collect_masks", lambda *_: calls.append("masks"))
    deltas = list(llm.stream("f", max_tokens=40, ignore_eos=True))
    assert calls == [1, 17, 33, 40]
    assert [delta.token_ids for delta in deltas[:-1]] == [[i] for i in plain_greedy("f", 40)]


def test_ctrl_c_stops_running_and_waiting_rows(llm, monkeypatch):
    interrupted, generations = threading.Event(), []

    def press_ctrl_c(filled, mask):
        if filled == 3:
            os.kill(os.getpid(), signal.SIGINT)
            assert interrupted.wait(PATIENCE)

    def submit_all(requests):
        generations.extend(LLM.submit_all(llm, requests))
        return generations

    monkeypatch.setattr(llm, "submit_all", submit_all)
    # A background job inherits an ignored SIGINT.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            grammars = [hooked(press_ctrl_c)] + [None] * 19
            llm.generate(["a"] * 20, grammars, max_tokens=100, ignore_eos=True)
    finally:
        signal.signal(signal.SIGINT, earlier)
        interrupted.set()
    results = [generation.result(PATIENCE) for generation in generations]
    assert {each.finish_reason for each in results} == {"cancelled"}
    assert [len(each.token_ids) for each in results] == [3] * 16 + [0] * 4


class Meeting:
    """Neither the model nor the matcher gets past `meet` unless both are in it at once."""

    def __init__(self):
        self.barrier = threading.Barrier(2, timeout=PATIENCE)
        self.handle = register_host(self)

    def meet(self, value):
        self.barrier.wait()
        return value


def test_the_next_mask_is_computed_while_the_model_runs(llm):
    meeting = Meeting()

    class MeetingLlama(Llama):
        def unembed(self, hidden):
            shape = jax.ShapeDtypeStruct(hidden.shape, hidden.dtype)
            return super().unembed(call_host(meeting.handle, "meet", shape, hidden))

    model = load_model(tiny_checkpoint())
    object.__setattr__(model, "__class__", MeetingLlama)
    matcher = hooked(lambda filled, mask: meeting.meet(None))
    (result,) = LLM(model, llm.tokenizer).generate("a", matcher, max_tokens=5)
    assert len(result.token_ids) == matcher.masks_filled == 5


def test_entries_are_built_ahead_during_prefill(llm, monkeypatch):
    meeting, prefill_chunk = Meeting(), batch.prefill_chunk
    monkeypatch.setattr(CompiledGrammar, "build_ahead", lambda _: meeting.meet(None))
    monkeypatch.setattr(
        batch, "prefill_chunk", lambda *a, **k: meeting.meet(prefill_chunk)(*a, **k)
    )
    assert llm.generate("prompt", llm.compiler.compile_regex("OK"), max_tokens=5)[0].text == "OK"


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_the_next_mask_comes_before_the_text_of_all_but_the_first_token(llm, monkeypatch, backend):
    events, publish = [], Generation._publish
    monkeypatch.setattr(loop_host, "jax", Mock(default_backend=lambda: backend))
    monkeypatch.setattr(
        Generation, "_publish", lambda *given: events.append("text") or publish(*given)
    )
    matcher = hooked(lambda filled, mask: events.append("mask"))
    matcher.accept_token = Mock(wraps=matcher.accept_token)
    (result,) = llm.generate("a", matcher, max_tokens=4, close_within_budget=False)
    assert " ".join(events[:8]) == "mask text mask mask text mask text text"
    assert [call.args[0] for call in matcher.accept_token.call_args_list] == result.token_ids


def test_text_does_not_wait_for_a_slow_forward_pass(llm, monkeypatch):
    streamed, waits, collect_masks = threading.Event(), [], LoopHost.collect_masks

    def slow_third_step(host, step, *rest):
        if step == 2:
            waits.append(streamed.wait(PATIENCE))
        return collect_masks(host, step, *rest)

    monkeypatch.setattr(LoopHost, "collect_masks", slow_third_step)
    for count, _ in enumerate(llm.stream("a", hooked(Mock()), max_tokens=4), 1):
        if count == 2:
            streamed.set()
    assert waits == [True]


def test_unread_output_leaves_the_garbage_collector_nothing_to_visit(llm):
    def kept_after(tokens):
        gc.collect()
        before = len(gc.get_objects())
        generation = llm.submit(Request("f", max_tokens=tokens, ignore_eos=True))
        assert len(generation.result(PATIENCE).token_ids) == tokens
        llm.close()
        gc.collect()
        return len(gc.get_objects()) - before

    kept_after(400)  # Compiles.
    assert kept_after(400) < 200
