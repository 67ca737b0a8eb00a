"""`bytes_to_complete` in objects and sets: it is exact, and no step repeats its work."""

import json
import random
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import xg2jax as xgr
from tests.support.checks import as_grammar
from xg2jax.automata import keyed
from xg2jax.frontends.json_schema.unseen import ItemValues
from xg2jax.frontends.json_schema.value_sets import StringValues
from xg2jax.grammar import expr as form
from xg2jax.grammar import shortest
from xg2jax.grammar.bind import Bind
from xg2jax.grammar.keyed import Field, Punctuation, record

STRING = {"type": "string"}
BYTES = xgr.TokenizerInfo([*(bytes([byte]) for byte in range(256)), b""], stop_token_ids=[256])


def matcher_of(grammar):
    return xgr.GrammarMatcher(xgr.GrammarCompiler(BYTES).compile_grammar(as_grammar(grammar)))


def distances(schema, value):
    matcher = matcher_of(
        xgr.Grammar.from_json_schema(schema, any_whitespace=False, separators=(",", ":"))
    )
    found = [matcher.bytes_to_complete()]
    for character in json.dumps(value, separators=(",", ":")):
        assert matcher.accept_string(character)
        found.append(matcher.bytes_to_complete())
    return found


@given(seed=st.integers(0, 2**32))
def test_a_distance_is_one_more_than_its_least_neighbour(seed):
    rng = random.Random(seed)
    keys = {"".join(rng.choices("abc", k=rng.randint(1, 4))) for _ in range(rng.choice([3, 40]))}
    share = rng.choice([0, 0.2, 1])
    fields = [
        Field(key.encode(), form.literal("1" * rng.randint(1, 4)), rng.random() < share)
        for key in sorted(keys)
    ]
    matcher = matcher_of(
        record(
            Punctuation(*map(form.literal, ["{}", "{", ":", ",,", "}"])),
            fields,
            [(form.literal("x" * rng.randint(1, 4)), form.literal("1"))] * rng.randint(0, 1),
            minimum=rng.randint(0, len(fields)),
            any_order=rng.random() < 0.5,
        )
    )
    while not matcher.is_completed():
        forks = [(matcher.fork(), character) for character in "{}:,1abcx"]
        after = [fork for fork, character in forks if fork.accept_string(character)]
        assert matcher.bytes_to_complete() == 1 + min(fork.bytes_to_complete() for fork in after)
        matcher = rng.choice(after)


@pytest.mark.parametrize("any_order", [False, True])
@pytest.mark.parametrize("needed", ["required", "minProperties"])
def test_no_distance_takes_a_pass_over_the_fields(monkeypatch, needed, any_order):
    field = form.literal("a value")
    marks = Punctuation(*map(form.literal, ["{}", "{", ":", ",", "}"]))
    keys = [b"key%02d" % number for number in range(40)]
    fields = [Field(key, field, needed == "required") for key in keys]
    matcher = matcher_of(record(marks, fields, minimum=len(keys), any_order=any_order))
    measure = Mock(wraps=keyed.shortest_length)
    monkeypatch.setattr(keyed, "shortest_length", measure)
    text = b"{%s}" % b",".join(key + b":a value" for key in keys)
    for at, byte in enumerate(text):
        assert matcher.bytes_to_complete() == len(text) - at
        assert matcher.accept_token(byte)
    # Once for the table, once after its colon, and once for each key that may be under way.
    in_key = len(keys) * (len(keys) + 1) // 2 if any_order else len(keys)
    assert sum(call.args[0] is field for call in measure.call_args_list) <= 2 * len(keys) + in_key


def set_of(item, least):
    return {"type": "array", "items": item, "uniqueItems": True, "minItems": least}


SETS = {
    "strings": (set_of(STRING, 6), ["a", "", "0", "long", "1", "b", "2"]),
    "few strings": (set_of(STRING | {"pattern": "^(a|b+)$"}, 4), ["bb", "a", "bbbbb", "b"]),
    "integers": (set_of({"type": "integer"}, 12), [3, 10, -1, 0, 1, 2, 400, 4, 5, 6, 7, 11]),
    "a kind runs out": (
        set_of({"type": ["string", "boolean", "null"], "minLength": 9}, 5),
        [True, "a" * 9, None, "b" * 10, False],
    ),
    "keys": ({"type": "object", "minProperties": 4}, {"0": 1, "long": 2, "": 3, "1": 4}),
}
each_set = pytest.mark.parametrize(("schema", "value"), SETS.values(), ids=SETS)


@each_set
def test_the_list_of_shortest_values_equals_a_search_at_each_step(monkeypatch, schema, value):
    listed = Mock(wraps=shortest._listed_lengths)
    monkeypatch.setattr(shortest, "_listed_lengths", listed)
    fast = distances(schema, value)
    assert listed.called
    listed.reset_mock()
    for kind in (StringValues, ItemValues):
        monkeypatch.setattr(kind, "shortest", property(lambda _: None, lambda *_: None))
    assert fast == distances(schema, value)
    assert not listed.called


@each_set
def test_the_search_for_shortest_values_is_not_repeated(monkeypatch, schema, value):
    search = Mock(wraps=Bind.shortest_text)
    monkeypatch.setattr(Bind, "shortest_text", search)
    distances(schema, value)
    assert 0 < search.call_count <= 3 * len(value)  # two kinds of value, and counting them


def test_a_first_call_late_in_a_set_does_not_list_all_that_was_seen(monkeypatch):
    matcher = matcher_of(
        xgr.Grammar.from_json_schema(set_of({"type": "integer", "minimum": 0}, 60))
    )
    assert matcher.accept_string(str([*range(57)])[:-1] + ",")
    search = Mock(wraps=Bind.shortest_text)
    monkeypatch.setattr(Bind, "shortest_text", search)
    assert matcher.bytes_to_complete() == len("57,58,59]")
    assert search.call_count <= 3


def test_the_shortest_set_has_the_shortest_values():
    found = distances(set_of({"type": "integer"}, 12), [*range(12)])
    assert found == list(range(len("[0,1,2,3,4,5,6,7,8,9,10,11]"), -1, -1))
