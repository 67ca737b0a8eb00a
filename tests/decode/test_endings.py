"""How an output ends: stop tokens, stop strings, and closing within the budget."""

import json
import random
import re
from unittest.mock import patch

import jsonschema
import pytest

from tests.support.decoding import SHIP
from xg2jax.decode import DecodeError
from xg2jax.decode.constraint import Constraint
from xg2jax.engine import GrammarMatcher

CARGO = {
    "type": "array",
    "items": {"anyOf": [{"type": "null"}, SHIP]},
    "minItems": 1,
}


def test_a_stop_string_ends_the_text_even_inside_a_token(llm):
    (whole,) = llm.generate("s", max_tokens=40, ignore_eos=True)
    stop = re.findall("[!-~]{2}", whole.text)[1]
    (cut,) = llm.generate("s", max_tokens=40, ignore_eos=True, stop=["never there", stop])
    assert cut.text == whole.text[: whole.text.index(stop)]
    assert (cut.finish_reason, cut.matched_stop) == ("stop", stop)


def test_stop_ids_and_min_tokens(llm):
    (whole,) = llm.generate("s", max_tokens=12, ignore_eos=True)
    stop = whole.token_ids[3]
    (cut,) = llm.generate("s", max_tokens=12, ignore_eos=True, stop_token_ids=[stop])
    assert cut.token_ids == whole.token_ids[: whole.token_ids.index(stop)]
    assert (cut.finish_reason, cut.matched_stop) == ("stop", stop)
    (longer,) = llm.generate("s", max_tokens=12, min_tokens=8, stop_token_ids=[stop])
    assert len(longer.token_ids) >= 8


@pytest.mark.parametrize("setting", [{"ignore_eos": True}, {"min_tokens": 20}], ids=str)
def test_a_grammar_may_still_end_when_it_allows_nothing_else(llm, setting):
    grammar = llm.compiler.compile_regex("Z{0,6}")
    hot = {"temperature": 50.0, "seed": range(4), "max_tokens": 20}
    assert {each.text for each in llm.generate(["e"] * 4, grammar, **hot)} != {"ZZZZZZ"}
    results = llm.generate(["e"] * 4, grammar, **hot, **setting)
    assert {(each.text, each.finish_reason) for each in results} == {("ZZZZZZ", "stop")}


def test_a_stop_string_counts_only_where_the_grammar_is_complete(llm):
    grammar = llm.compiler.compile_regex("A B C( D)?")
    (result,) = llm.generate("g", grammar, stop=" ", ignore_eos=True, max_tokens=20)
    assert (result.text, result.matched_stop) == ("A B C", " ")


def test_a_requests_stop_id_never_cuts_a_grammar_short(llm):
    grammar = llm.compiler.compile_regex("[XY]{5}")
    (result,) = llm.generate("g", grammar, stop_token_ids=llm.tokenizer.encode("X"), max_tokens=20)
    assert re.fullmatch("YYYY[XY]", result.text)


def test_special_tokens_are_shown_when_asked_or_spelled_by_the_grammar(llm):
    forced = {"output_prefix": "a<|im_start|>", "max_tokens": 2}
    assert llm.generate("t", **forced)[0].text == "a"
    assert llm.generate("t", skip_special_tokens=False, **forced)[0].text == "a<|im_start|>"
    grammar = llm.compiler.compile_grammar('root ::= "<|im_start|>" "!" "<|im_end|>"')
    hot = {"temperature": 50.0, "seed": range(16), "max_tokens": [30] * 12 + [3] * 4}
    results = llm.generate(["t"] * 16, grammar, **hot)
    assert {each.text for each in results} == {"<|im_start|>!<|im_end|>"}
    assert {each.finish_reason for each in results} == {"stop", "closed"}
    assert [len(each.token_ids) for each in results[12:]] == [3] * 4


@pytest.mark.parametrize("schema", [SHIP, CARGO], ids=["object", "nested"])
@pytest.mark.parametrize("jump_forward", [False, True])
def test_every_budget_that_can_hold_an_output_gets_a_valid_one(llm, schema, jump_forward):
    grammar = llm.compiler.compile_json_schema(schema)
    budgets = list(range(25, 57) if schema is SHIP else range(3, 35))
    hot = {"temperature": 5.0, "seed": budgets, "jump_forward": jump_forward}
    results = llm.generate(["b"] * len(budgets), grammar, max_tokens=budgets, **hot)
    for budget, result in zip(budgets, results, strict=True):
        jsonschema.validate(json.loads(result.text), schema)
        assert len(result.token_ids) <= budget
        assert result.text == llm.tokenizer.decode(result.token_ids)
    assert "closed" in {each.finish_reason for each in results} <= {"stop", "closed"}


def test_closing_changes_nothing_until_it_must(llm):
    grammar = llm.compiler.compile_regex("<[A-Z]{1,30}>")
    settings = {"temperature": 5.0, "seed": 3, "min_tokens": 8}
    (free,) = llm.generate("c", grammar, max_tokens=50, close_within_budget=False, **settings)
    exact = len(free.token_ids)
    results = llm.generate(["c"] * 3, grammar, max_tokens=[50, exact, exact - 1], **settings)
    assert [(each.text, each.finish_reason) for each in results] == [
        (free.text, "stop"),
        (free.text, "stop"),
        (free.text[:-2] + ">", "closed"),
    ]


def test_a_budget_below_the_shortest_output_decodes_as_usual(llm):
    grammar = llm.compiler.compile_json_schema(SHIP)
    on, off = llm.generate(["c"] * 2, grammar, max_tokens=6, close_within_budget=[True, False])
    assert on.token_ids == off.token_ids
    assert (len(on.token_ids), on.finish_reason, off.finish_reason) == (6, "length", "length")


def test_a_valid_output_that_the_budget_ended_is_not_called_stop(llm):
    grammar = llm.compiler.compile_regex("[A-Z]+")
    settings = {"max_tokens": 4, "ignore_eos": True, "close_within_budget": [True, False]}
    results = llm.generate(["c"] * 2, grammar, **settings)
    assert [each.finish_reason for each in results] == ["closed", "length"]


def closed_counting_calls(llm, method, words, max_tokens):
    """The model writes capitals until it must close with `words` tokens of four bytes each."""
    grammar = llm.compiler.compile_regex(f"[A-Z]+( the){{{words}}}")
    bias = dict.fromkeys(llm.tokenizer.encode("QZ"), 50)
    real = getattr(GrammarMatcher, method)
    with patch.object(GrammarMatcher, method, autospec=True, side_effect=real) as spy:
        (result,) = llm.generate("c", grammar, max_tokens=max_tokens, logit_bias=bias)
    return result, spy.call_count


def test_the_grammar_is_seldom_searched_for_a_completion(llm):
    result, searches = closed_counting_calls(llm, "find_closing_tokens", 8, max_tokens=60)
    assert (len(result.token_ids), result.text[52:], searches) == (60, " the" * 8, 2)


def test_a_long_completion_is_not_replayed_at_every_step(llm):
    result, accepted = closed_counting_calls(llm, "accept_token", 100, max_tokens=150)
    assert (len(result.token_ids), result.text[50:]) == (150, " the" * 100)
    assert accepted < 600  # Replaying takes 5,000.


def test_a_matcher_that_refuses_its_own_completion_is_an_error(llm):
    (word,) = llm.tokenizer.encode(" the")

    class Refusing(GrammarMatcher):
        def accept_token(self, token_id):
            return token_id != word and super().accept_token(token_id)

    matcher = Refusing(llm.compiler.compile_regex("[A-Z]{4,}( the){8}"))
    bias = dict.fromkeys(llm.tokenizer.encode("QZ"), 50)
    with pytest.raises(DecodeError, match=f"does not allow token {word}"):
        llm.generate("c", matcher, max_tokens=20, logit_bias=bias)


@pytest.mark.parametrize(
    "pattern",
    [
        r"([a-c]+,){3}( the){4}",
        # Equally long endings, of which only one is right.
        r"a[ab]*c( the){3}x|b[ab]*c( the){3}y",
        r"([ab]*a( the){2}|[ab]*b(the ){2})( the){2}",
        r"[ab]{0,9}(c[ab]+( the){3})?é( the){3}",
    ],
)
def test_the_completion_at_hand_always_completes_within_the_budget(llm, pattern):
    grammar, tokenizer, checked = llm.compiler.compile_regex(pattern), llm.tokenizer, 0
    for seed in range(30):
        choice, budget = random.Random(seed).choice, 14
        constraint = Constraint(grammar, tokenizer.stop_token_ids, tokenizer)
        constraint.start_steering(budget)
        matcher = constraint.matcher
        while not matcher.is_completed():
            allowed = [i for i in range(tokenizer.vocab_size) if matcher.fork().accept_token(i)]
            if not constraint.accept_within(choice(allowed), budget := budget - 1):
                assert len(constraint.close()) <= budget + 1
            elif (closing := constraint._closing) is not None:
                trial, checked = matcher.fork(), checked + 1
                assert all(trial.accept_token(step.token_id) for step in closing)
                assert trial.is_completed()
                assert len(closing) <= budget
    assert checked > 100
