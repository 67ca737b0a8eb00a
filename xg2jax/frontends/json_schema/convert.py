"""The way in: from a schema and its options to an expression."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from xg2jax.frontends.json_schema.algebra import Algebra
from xg2jax.frontends.json_schema.conflicts import name_conflict
from xg2jax.frontends.json_schema.document import LOW_SURROGATE, built_in, parse, source_of, write
from xg2jax.frontends.json_schema.elements import ElementEmitter, unmatched_closing_tags
from xg2jax.frontends.json_schema.emit import Emitter
from xg2jax.frontends.json_schema.explain import why_empty
from xg2jax.frontends.json_schema.faults import (
    DroppedKeywordWarning,
    Faults,
    SchemaLimitError,
    SchemaWorkError,
    Unenforceable,
)
from xg2jax.frontends.json_schema.keywords import users_features
from xg2jax.frontends.json_schema.limits import MAX_DEPTH
from xg2jax.frontends.json_schema.nodes import VOID, Form, SchemaNode
from xg2jax.frontends.json_schema.objects import closed_if_empty
from xg2jax.frontends.json_schema.plain import plan_plainly
from xg2jax.frontends.json_schema.planner import Planner
from xg2jax.frontends.json_schema.plans import Plans
from xg2jax.frontends.json_schema.reader import Options, SchemaReader
from xg2jax.frontends.json_schema.settle import Settler
from xg2jax.frontends.json_schema.styles import Layout, Style, Tagged, style_for
from xg2jax.grammar.errors import GrammarError, SchemaError
from xg2jax.grammar.expr import Expr, Macro
from xg2jax.grammar.hashing import snapshot
from xg2jax.grammar.macro_rule import MacroRule
from xg2jax.grammar.work import WorkLimitError, work_budget
from xg2jax.memory.memo import NO_MEMO, Memo

# What starting again counts toward the limit on work.
_RESTART_STEPS = 10_000
DEFAULT_STYLE = style_for(Layout("json", True, None, None, None, False, ()))


def schema_to_expr(
    schema: Any,
    *,
    any_whitespace: bool = True,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    strict_mode: bool = True,
    max_whitespace_cnt: int | None = None,
    any_order: bool = False,
    lenient: bool = False,
    openapi: bool = False,
    style: str = "json",
    excludes: Iterable[str] = (),
    memo: Memo = NO_MEMO,
    on_dropped: Callable[[SchemaError], None] | None = None,
) -> Expr:
    """Texts whose value is valid under `schema`: JSON text, a dict, a bool or a Pydantic class.

    Raises `SchemaError` for a keyword that cannot be enforced, and if nothing is valid. With
    `lenient` such a keyword is left out, and its error goes to `on_dropped` or else into a
    `DroppedKeywordWarning`. `openapi` honours `nullable`. No string or key holds one of `excludes`.
    """
    marks = None if separators is None else tuple(separators)
    spacing = (bool(any_whitespace), indent, marks, max_whitespace_cnt)
    notation = style_for(Layout(style, *spacing, bool(any_order), tuple(excludes)))
    source = source_of(schema)
    options = Options(bool(strict_mode), bool(lenient), bool(openapi))
    settings = ("json_schema", notation.digest, *options)
    try:
        try:
            key = snapshot((settings, source))
            if LOW_SURROGATE.search(key):
                source = built_in(source)
        except ValueError:
            source = built_in(source)
            key = snapshot((settings, "repr", repr(source)))
        expr, dropped = memo(key, partial(_convert, source, notation, options))
    except RecursionError:
        raise SchemaLimitError(f"it is nested over {MAX_DEPTH} deep") from None
    for error in dropped:
        if on_dropped is None:
            warnings.warn(f"{error}; it is not enforced", DroppedKeywordWarning, stacklevel=3)
        else:
            on_dropped(error)
    return expr


@cache
def builtin_json() -> Expr:
    """Any JSON object or array."""
    return schema_to_expr({"type": ["object", "array"]})


def plan_values(schema: Any, strict: bool) -> tuple[Plans, bytes]:
    """The plans of a schema's values and the digest of its root, less what cannot be enforced."""
    source = built_in(source_of(schema))
    return _plans_of(source, DEFAULT_STYLE, Options(strict, lenient=True))[:2]


def _convert(source: Any, style: Style, options: Options) -> tuple[Expr, tuple[SchemaError, ...]]:
    plans, root, dropped = _plans_of(source, style, options)
    if not isinstance(style, Tagged):
        expr = Emitter(style, plans, root).root()
    else:
        if unmatched := unmatched_closing_tags(style, plans, root):
            if not options.lenient:
                raise unmatched
            dropped = (*dropped, unmatched)
        expr = ElementEmitter(style, plans, root).root()
    if not plans.is_context_free:
        expr = MacroRule(expr, _as_macro(source, style.layout, options))
    return expr, dropped


def _as_macro(source: Any, layout: Layout, options: Options) -> Macro:
    """The call of `JsonSchema` that gives this grammar again."""
    text = write(parse(source) if type(source) is str else source)
    settings = {**layout._asdict(), **options._asdict()}
    settings["strict_mode"] = settings.pop("strict")
    settings["plugins"] = tuple(sorted([name for name in users_features() if write(name) in text]))
    defaults = {**(schema_to_expr.__kwdefaults__ or {}), "plugins": ()}
    changed = {name: value for name, value in settings.items() if value != defaults[name]}
    return Macro("JsonSchema", (text,), changed)


def _plans_of(
    source: Any, style: Style, options: Options
) -> tuple[Plans, bytes, tuple[SchemaError, ...]]:
    document = parse(source) if type(source) is str else source
    if type(document) not in (dict, bool):
        raise SchemaError("a schema must be an object or a boolean")
    with work_budget(source):
        if not options.openapi and (plain := plan_plainly(document, style, options.strict)):
            return *plain, ()
        faults = Faults(document, options.lenient)
        try:
            plans, root = _plan(document, style, options, faults)
        except WorkLimitError as error:
            raise SchemaWorkError(str(error)) from None
        if root.plan is VOID:
            raise _unsatisfiable(document, root, style, options, faults)
    return plans, root.digest, tuple(faults.warnings)


def _plan(
    document: Any, style: Style, options: Options, faults: Faults
) -> tuple[Plans, SchemaNode]:
    # Dropping a keyword changes all that was made from it, so a lenient run starts again.
    while True:
        algebra = Algebra()
        root = SchemaReader(algebra, faults, options).read_document(document)
        settler = Settler(Planner(algebra, style, options.strict))
        try:
            root = _as_root(root, algebra, style)
            refusals = [] if root.digest else settler.settle(root, style.root_keys)
        except Unenforceable as refusal:
            refusals = [refusal]
        if not refusals:
            return settler.plans, root
        for each in {(id(r.origin.schema), r.origin.keyword): r for r in refusals}.values():
            faults.refuse(each)
        algebra.spend(_RESTART_STEPS)


def _as_root(root: SchemaNode, algebra: Algebra, style: Style) -> SchemaNode:
    """At the root an empty `properties` is a tool without arguments, not a free object."""
    form = algebra.form_of(root)
    objects = closed_if_empty(form.objects)
    if style.root_keys is None:
        if objects == form.objects:
            return root
        return SchemaNode(form._replace(objects=objects), root.schema, root.keyword)
    if not objects and not form.is_void:
        if isinstance(style, Tagged) and not (form.arrays and style.description.item):
            return root
        raise SchemaError("arguments must be an object", keyword="type")
    return SchemaNode(Form(objects=objects), root.schema, root.keyword)


def _unsatisfiable(
    document: Any, root: SchemaNode, style: Style, options: Options, faults: Faults
) -> SchemaError:
    def is_empty(variant: Any, options: Options) -> bool:
        return _plan(variant, style, options, Faults(variant, options.lenient))[1].plan is VOID

    reason, origin = why_empty(root, style)
    pointer = faults.pointer(origin.schema)
    with suppress(GrammarError):
        if options.strict and not is_empty(document, options._replace(strict=False)):
            reason += " in strict mode"
        else:
            options = options._replace(strict=False)
    if not style.writes_all:
        reason += f" (of what the style {style.layout.style} can write)"
    reason += name_conflict(document, pointer, partial(is_empty, options=options))
    return SchemaError(reason, pointer, origin.keyword)
