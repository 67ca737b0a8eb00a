"""Refused requests, and errors while decoding."""

from unittest.mock import Mock

import jax
import numpy as np
import pytest

from tests.support.decoding import failing_at, hooked, plain_greedy
from tests.support.tiny_model import tiny_checkpoint
from xg2jax.decode import LLM, DecodeError, Request, RequestError, batch
from xg2jax.engine import GrammarCompiler, TokenizerInfo
from xg2jax.grammar.errors import LimitError
from xg2jax.models import load_model


@pytest.mark.parametrize(
    ("prompts", "settings", "message"),
    [
        ("", {}, "the prompt is empty"),
        (["a", "x" * 2048], {}, r"prompts\[1\]: the prompt has 2048 tokens.*context of 2048"),
        ([[1, 99999]], {}, "prompt holds token 99999"),
        ([[1, -1]], {}, "prompt must be valid text or a list of token ids"),
        ("\ud800", {}, "prompt must be valid text"),
        ([{"role": "user"}], {}, "prompt must be"),
        (None, {}, "prompt must be"),
        ("a", {"temperature": -1}, "temperature must be"),
        ("a", {"temperature": float("nan")}, "temperature must be"),
        ("a", {"top_p": 0}, "top_p must be"),
        ("a", {"max_tokens": 1.5}, "max_tokens must be an integer"),
        ("a", {"min_tokens": 9, "max_tokens": 3}, r"min_tokens \(9\) is more than"),
        ("a", {"stop": [""]}, "stop must be a non-empty string"),
        ("a", {"logprobs": 21}, "logprobs must be"),
        ("a", {"grammar": {"type": "object"}}, "grammar must be a CompiledGrammar"),
        ("a", {"output_prefix": "xyz", "max_tokens": 2}, "output_prefix has 3 tokens"),
        ("a", {"prompt_logprobs_from": 2}, "prompt_logprobs_from is 2"),
        (["a", "b"], {"seed": [1, 2, 3]}, "seed has 3 values for 2 prompts"),
        ("a", {"logit_bias": {1: float("inf")}}, "logit_bias must be"),
        ("a", {"logit_bias": {99999: 1}}, "logit_bias holds token 99999"),
        ("a", {"logits_function": lambda x, *_: x[:3]}, "must return 286 logits"),
        ("a", {"logits_function": lambda x, *_: x if x[0] else -x}, "cannot be traced"),
        ("a", {"max_new_tokens": 3}, "unknown setting 'max_new_tokens'"),
    ],
)
def test_bad_requests_are_refused(llm, prompts, settings, message):
    with pytest.raises(RequestError, match=message):
        llm.generate(prompts, **settings)


@pytest.mark.parametrize(
    "option",
    [
        {"max_batch_size": 0},
        {"mask_kernel": "cuda"},
        {"prefix_cache_bytes": -1},
        {"kv_cache_bytes": 300},
    ],
    ids=str,
)
def test_bad_options_are_refused(option):
    with pytest.raises(RequestError, match="must be"):
        LLM.from_pretrained(tiny_checkpoint(), **option)


def test_platforms_without_the_cpu_are_named_before_anything_loads():
    earlier = jax.config.jax_platforms
    jax.config.update("jax_platforms", "cuda")
    try:
        with pytest.raises(RequestError, match="set it to 'cuda,cpu'"):
            LLM.from_pretrained("./no such folder")
    finally:
        jax.config.update("jax_platforms", earlier)


def test_a_foreign_grammar_and_a_shared_matcher_are_refused(llm):
    foreign = GrammarCompiler(TokenizerInfo(["a", "</s>"])).compile_regex("a")
    with pytest.raises(RequestError, match="another vocabulary"):
        llm.generate("a", foreign)
    with pytest.raises(RequestError, match="serves one prompt"):
        llm.generate(["a", "b"], hooked(print))


def test_no_prompts_give_no_results(llm):
    assert llm.generate([]) == []


@pytest.mark.parametrize("neighbours", [0, 1])
def test_a_host_error_reaches_the_caller_as_itself(llm, neighbours):
    error = ZeroDivisionError("in a matcher")
    with pytest.raises(ZeroDivisionError) as raised:
        llm.generate(["a"] * (1 + neighbours), [failing_at(3, error)] + [None] * neighbours)
    assert raised.value is error
    assert llm.generate("a", max_tokens=4)[0].token_ids == plain_greedy("a", 4)


def test_a_grammar_error_fails_its_own_row_only(llm):
    error = LimitError("too much")
    failed, free = llm.generate(["a", "b"], [failing_at(3, error), None], max_tokens=9)
    assert (failed.finish_reason, failed.error, len(failed.token_ids)) == ("error", error, 2)
    assert free.token_ids == plain_greedy("b", 9)


def test_an_error_in_a_mask_that_the_row_does_not_live_to_use_is_dropped(llm):
    text = llm.generate("a", hooked(Mock(), "[A-Z]+"), max_tokens=3, ignore_eos=True)[0].text
    matcher = hooked(Mock(side_effect=[None] * 3 + [LimitError("too much")]), "[A-Z]+")
    matcher.accept_string("A")  # So that the stop string may begin the output.
    (result,) = llm.generate("a", matcher, stop=text, ignore_eos=True)
    assert (result.finish_reason, len(result.token_ids), matcher.masks_filled) == ("stop", 3, 4)


def test_an_error_in_accepting_a_token_fails_its_own_row_only(llm):
    failing, error = hooked(Mock()), LimitError("too much")
    failing.accept_token = Mock(side_effect=[True, True, error, error])
    failed, free = llm.generate(["a", "b"], [failing, None], max_tokens=9)
    assert (failed.error, len(failed.token_ids)) == (error, 2)
    assert free.token_ids == plain_greedy("b", 9)


def test_an_error_during_prefill_fails_its_own_row_only(llm):
    failing, error = hooked(print), LimitError("too much")
    failing.bytes_to_complete = Mock(side_effect=error)
    failed, free = llm.generate(["a", "b"], [failing, None], max_tokens=3)
    assert (failed.error, free.token_ids) == (error, plain_greedy("b", 3))


def test_an_empty_mask_is_an_error_and_not_token_zero(llm):
    with pytest.raises(DecodeError, match="allows no token"):
        llm.generate("a", hooked(lambda filled, mask: mask.fill(0)), max_tokens=9)


def test_an_output_prefix_against_the_grammar_is_an_error(llm):
    with pytest.raises(DecodeError, match="does not allow token"):
        llm.generate("a", llm.compiler.compile_regex("yes"), output_prefix="no")


def test_one_nan_is_an_error_unless_the_mask_forbids_its_token(llm):
    (spoilt,) = llm.tokenizer.encode("Q")
    grammars = [llm.compiler.compile_regex(pattern) for pattern in ("[A-Z]", "[A-P]")]
    allowed, forbidden = llm.generate(
        ["a"] * 2, grammars, logits_function=lambda logits, *_: logits.at[spoilt].set(np.nan)
    )
    assert "not finite" in str(allowed.error)
    assert forbidden.token_ids == plain_greedy("a", 2, grammars[1])


def test_logits_that_are_not_finite_are_an_error(llm):
    model = load_model(tiny_checkpoint())
    model.norm.weight[...] *= np.nan
    with pytest.raises(DecodeError, match="not finite"):
        LLM(model, llm.tokenizer).generate("a", max_tokens=3)


@pytest.mark.parametrize(
    ("prompt", "max_tokens", "reason"),
    [([5, 5, 5, 5, 0], 2, "error"), ([5, 5, 5, 0, 5], 2, "error"), ([5, 5, 5, 0, 5], 0, "length")],
    ids=["in the loop", "in prefill", "in prefill, with no sample"],
)
def test_a_row_with_nan_does_not_spoil_the_next_one_in_its_seat(llm, prompt, max_tokens, reason):
    model = load_model(tiny_checkpoint())
    model.embedding[...] = model.embedding[...].at[0].set(np.nan)
    own = LLM(model, llm.tokenizer, max_batch_size=1)
    spoilt, later = own.generate([prompt, [6]], max_tokens=[max_tokens, 2])
    assert (spoilt.finish_reason, later.token_ids) == (reason, plain_greedy([6], 2))


def test_a_failed_prefill_spares_the_other_rows(llm, monkeypatch):
    monkeypatch.setattr(batch, "prefill_chunk", None)
    # A prompt of one token needs no prefill.
    failed, spared = llm.submit_all([Request("long", max_tokens=4), Request("a", max_tokens=4)])
    assert isinstance(failed.wait().error, TypeError)
    assert spared.result().token_ids == plain_greedy("a", 4)


def test_a_device_failure_reaches_every_caller_and_the_decoder_recovers(llm, monkeypatch):
    def out_of_memory(*arguments, **keywords):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(batch, "decode_loop", out_of_memory)
        with pytest.raises(MemoryError):
            llm.generate(["a"] * 20, max_tokens=4)
    assert llm.generate("a", max_tokens=4)[0].token_ids == plain_greedy("a", 4)
