"""Inputs, digests, the memo, and the fast path against the general one."""

import copy
import json
import random
from collections import OrderedDict
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from tests.support.checks import accepts
from xg2jax.frontends.json_schema import DroppedKeywordWarning, convert, schema_to_expr
from xg2jax.grammar.errors import SchemaError


class Colour(Enum):
    RED = "red"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    coat: Colour | None = None


class Home(BaseModel):
    pet: Cat | Dog = Field(discriminator="kind")
    neighbours: list["Home"] = []


def test_pydantic_classes():
    expr = schema_to_expr(Home)
    neighbour = '{"pet": {"kind": "dog", "coat": "red"}}'
    assert accepts(expr, f'{{"pet": {{"kind": "cat", "lives": 9}}, "neighbours": [{neighbour}]}}')
    assert not accepts(expr, '{"pet": {"kind": "cat", "lives": 10}}')


def test_subclasses_and_decimals():
    bound = Decimal("0.1000000000000000000001")
    schema = OrderedDict(anyOf=({"enum": [Colour.RED]}, {"type": "number", "minimum": bound}))
    expr = schema_to_expr({**schema, "default": object()})
    assert [accepts(expr, text) for text in ('"red"', "0.2", "0.1")] == [True, True, False]


@pytest.mark.parametrize("given", ["a dict", "a subclass", "text", "half-escaped text"])
@pytest.mark.parametrize("is_key", [False, True])
def test_a_surrogate_pair_is_one_character(given, is_key):
    pair = "\ud83d" + "\ude00"
    items = {"anyOf": [{"const": {pair: 1} if is_key else pair}, {"type": "integer"}]}
    schema = {"type": "array", "uniqueItems": True, "items": items}
    text = json.dumps(schema, ensure_ascii=False)
    ways = {"a dict": schema, "a subclass": OrderedDict(schema), "text": text}
    expr = schema_to_expr(ways.get(given) or text.replace("\ud83d", r"\ud83d"))
    item = '{"😀": 1}' if is_key else '"😀"'
    escaped = json.dumps(json.loads(item))
    assert accepts(expr, f"[{item}, 1]")
    assert not any(accepts(expr, f"[{each}, {each}]") for each in (item, escaped))


def test_the_caller_may_change_its_dict_afterwards():
    schema = {"properties": {"a": {"enum": ["x"]}, "b": {"$ref": "#"}}, "required": ["a"]}
    expr = schema_to_expr(schema)
    schema["properties"]["a"]["enum"][0] = "y"
    schema["required"].clear()
    assert accepts(expr, '{"a": "x", "b": {"a": "x"}}')
    assert not accepts(expr, "{}")


def linked_list(name, other, key="next", **annotations):
    def pointing_at(target):
        return {"type": "object", "properties": {key: {"$ref": f"#/$defs/{target}"}}, **annotations}

    second = {**pointing_at(name), "required": [key]}
    return {"$ref": f"#/$defs/{name}", "$defs": {other: second, name: pointing_at(other)}}


def test_digests_ignore_names_and_annotations_only():
    digest = schema_to_expr(linked_list("A", "B")).digest
    assert schema_to_expr(linked_list("Z", "Y", title="t")).digest == digest
    others = [
        schema_to_expr(linked_list("A", "B", key="rest")),
        schema_to_expr(linked_list("A", "B"), strict_mode=False),
        schema_to_expr(linked_list("A", "B"), any_order=True),
        schema_to_expr(linked_list("A", "B"), style="gemma"),
        schema_to_expr({**linked_list("A", "B"), "$ref": "#/$defs/B"}),
    ]
    assert len({digest, *(expr.digest for expr in others)}) == 6


def test_the_memo_tells_inputs_apart_and_repeats_warnings():
    kept = {}

    def memo(key, build):
        return kept[key] if key in kept else kept.setdefault(key, build())

    first = schema_to_expr({"const": 1}, memo=memo)
    assert schema_to_expr({"const": 1}, memo=memo) is first
    assert accepts(schema_to_expr({"const": True}, memo=memo), "true")
    for _ in range(2):
        with pytest.warns(DroppedKeywordWarning):
            schema_to_expr({"not": {"uniqueItems": True}}, lenient=True, memo=memo)
    with pytest.raises(SchemaError):
        schema_to_expr({"not": {"uniqueItems": True}}, memo=memo)


LEAVES = [
    True,
    False,
    {},
    {"type": "string"},
    {"type": ["string", "null"], "pattern": "^a", "maxLength": 3},
    {"type": "string", "format": "colour"},
    {"type": "integer", "minimum": 2, "maximum": 1},
    {"type": "number", "multipleOf": 0.5, "$id": "n"},
    {"type": "integer", "enum": [1, 2.0, "a"]},
    {"enum": ["a", "</parameter>", "a"]},
    {"enum": [None, 1.5, [1]]},
    {"type": "object"},
    {"minimum": 1},
    {"$ref": "#/$defs/leaf"},
]


def nearly_plain(rng, depth):
    if depth == 0 or (depth < 3 and rng.random() < 0.5):
        return copy.deepcopy(rng.choice(LEAVES))
    names = rng.sample(["a", "b", "c", "d", "e", "a:>="], rng.randrange(3))
    choices = {
        "properties": lambda: {name: nearly_plain(rng, depth - 1) for name in names},
        "required": lambda: names[:1],
        "additionalProperties": lambda: rng.random() < 0.3 and nearly_plain(rng, depth - 1),
        "items": lambda: nearly_plain(rng, depth - 1),
        "minItems": lambda: rng.randrange(3),
        "maxItems": lambda: rng.randrange(4),
    }
    schema = {keyword: make() for keyword, make in choices.items() if rng.random() < 0.6}
    kind = rng.choice(["object", "object", "array", ["array", "object", "string"], None])
    return schema if kind is None else {"type": kind, **schema}


@pytest.mark.parametrize("style", ["json", "qwen_xml", "gemma", "pythonic"])
def test_the_fast_path_makes_the_same_rules(style, monkeypatch):
    plan_plainly, taken = convert.plan_plainly, []

    def digest(schema, strict, path):
        monkeypatch.setattr(convert, "plan_plainly", path)
        try:
            return schema_to_expr(schema, style=style, strict_mode=strict).digest
        except SchemaError as error:
            return str(error)

    def fast(*arguments):
        taken.append(plan_plainly(*arguments))
        return taken[-1]

    for seed in range(1000):
        rng = random.Random(seed)
        schema = {**nearly_plain(rng, 3), "$defs": {"leaf": nearly_plain(rng, 1)}}
        strict = seed % 2 == 0
        assert digest(schema, strict, fast) == digest(schema, strict, lambda *_: None), schema
    assert sum(map(bool, taken)) > 100
