"""Takes a schema as callers give it, and gives it as built-in values."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from enum import Enum
from typing import Any

from xg2jax.frontends.json_schema.faults import SchemaLimitError
from xg2jax.frontends.json_schema.limits import MAX_DIGITS
from xg2jax.grammar.codepoints import join_surrogates
from xg2jax.grammar.errors import SchemaError

# Decimals, since a float would round a bound.
_DECODER = json.JSONDecoder(parse_float=Decimal)
# In UTF-8. A Python string can hold a pair as two characters, which are one in any JSON text of it.
LOW_SURROGATE = re.compile(rb"\xed[\xb0-\xbf]")


def source_of(schema: Any) -> Any:
    """JSON text, a dict or a bool. A Pydantic class gives its own schema."""
    if isinstance(schema, str | dict | bool):
        return schema
    if isinstance(schema, type) and hasattr(schema, "model_json_schema"):
        return schema_of_class(schema)
    raise ValueError(
        "a schema must be JSON text, a dict, a bool or a Pydantic class,"
        f" not {type(schema).__name__}"
    )


def schema_of_class(model: Any) -> dict[str, Any]:
    """A Pydantic class's JSON Schema, narrowed to what the class also validates."""
    # Importing Pydantic takes long, and a caller with a class has done so already.
    from xg2jax.frontends.json_schema.pydantic_types import narrowed_schema

    return narrowed_schema(model)


def parse(text: str) -> Any:
    try:
        value = _DECODER.decode(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise SchemaError(f"it is not JSON: {error.msg} at {place}") from None
    except (ValueError, InvalidOperation):
        raise SchemaLimitError(f"a number has over {MAX_DIGITS:,} digits") from None
    return built_in(value) if LOW_SURROGATE.search(text.encode(errors="surrogatepass")) else value


def write(value: Any) -> str:
    """JSON text in ASCII with every digit. What is not JSON is written as a string of its own."""
    if isinstance(value, dict):
        members = [f"{json.dumps(str(key))}:{write(member)}" for key, member in value.items()]
        return f"{{{','.join(members)}}}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(write, value))}]"
    if isinstance(value, Decimal) and value.is_finite():
        return str(value)
    return json.dumps(value, default=str)


def built_in(value: Any) -> Any:
    """`value` with each subclass of a JSON type, such as an `OrderedDict`, as that type itself.

    Surrogate pairs are joined.
    """
    if isinstance(value, Enum):
        return built_in(value.value)
    if isinstance(value, Mapping):
        return {built_in(key): built_in(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [built_in(member) for member in value]
    if isinstance(value, str):
        return join_surrogates(str(value))
    for kind in (bool, int, float, Decimal):
        if isinstance(value, kind):
            return kind(value)
    # No keyword that counts accepts this, and an annotation may hold anything.
    return None if value is None else ...
