"""What a grammar adds to a step of a jitted sampling loop, from tables and from the host.

The model is nearly weightless, one product with 16 features, so that nothing hides the grammar's
cost. Rows write JSON lines under eight BFCL schemas and never stop. A round runs every arm once, in
an order that rotates. The host's arm has met each of its steps before. The arm `given masks`
applies masks that cost nothing to find, which is the least that any engine can add.
"""

import random
import statistics
import time
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt

from xg2jax.engine import GrammarCompiler
from xg2jax.harness import Record, Report, Stream, experiment, group, spread, summaries
from xg2jax.harness.data.vocabularies import VocabularyName
from xg2jax.harness.requests import load_vocabulary, tool_pool

ARMS = ("free", "given masks", "tables", "tables with a stack", "host")
_GRAMMARS = 8
_FEATURES = 16
_SAMPLERS = {"categorical": "jax.random.categorical", "decoder": "the decoder's sampler"}


def draw(streams: list[Stream], report: Report) -> None:
    samplers = group(streams, "sampler")
    panels = report.figure("device_step", panels=len(samplers))
    rows = []
    for axes, ((sampler,), own) in zip(panels, samplers.items(), strict=True):
        records = {
            count: [record for stream in repeats for record in stream.records]
            for (count,), repeats in group(own, "rows").items()
        }
        for position, arm in enumerate(ARMS):
            curve = {
                place + 0.15 * (position - 2): spread(1e3 * r[arm] / count for r in rounds)
                for place, (count, rounds) in enumerate(records.items())
            }
            summaries.draw_spreads(axes, curve, summaries.line_style(arm, position, linestyle=""))
        axes.set_xticks(range(len(records)), list(map(str, records)))
        axes.set(title=_SAMPLERS[sampler], xlabel="rows", ylim=(0, axes.get_ylim()[1] * 1.05))
        for count, rounds in records.items():
            means = [spread(record[arm] for record in rounds) for arm in ARMS]
            medians = [statistics.median(_percents(rounds, arm)) for arm in ARMS[1:]]
            rows.append([_SAMPLERS[sampler], count, len(rounds), *means, *medians])
    panels[0].set(ylabel="µs per step and row")
    summaries.legend_below(panels)
    header = ["sampler", "rows", "rounds", *(f"{arm}, ms" for arm in ARMS)]
    report.table(
        "device_step",
        [*header, *(f"{arm}, % more" for arm in ARMS[1:])],
        rows,
        caption="The time for one step of all rows: logits, mask, sample and advance. Means ± the "
        "standard deviation over rounds; percentages are medians of each round's own.",
    )


def _percents(rounds: list[Record], arm: str) -> list[float]:
    return [100 * (record[arm] / record["free"] - 1) for record in rounds]


@experiment(report=draw, in_process=True)
def device_step(
    *,
    rows: PositiveInt,
    steps: PositiveInt = 8,
    rounds: PositiveInt = 5,
    sampler: Literal["categorical", "decoder"] = "decoder",
    vocabulary: VocabularyName = "llama3",
    seed: int,
    data_dir: Path | None,
) -> Iterator[Record]:
    """A record has each arm's milliseconds per step. The free arm has the same sampler."""
    import jax

    grammars = _grammars(vocabulary, seed, data_dir)
    tokenizer = load_vocabulary(vocabulary)
    logits = np.random.default_rng(seed).normal(size=(_FEATURES, len(tokenizer.tokens)))
    logits[:, list(tokenizer.stop_token_ids)] = -30
    loop = jax.jit(partial(_sample_loop, sampler, rows, steps))
    run = partial(loop, jax.device_put(logits.astype(np.float32)), jax.random.key(seed))
    for arm in ARMS:  # compiles, and warms the host
        tokens, state = jax.block_until_ready(run(grammars[arm]))
        if arm in ARMS[2:] and grammars[arm].is_dead(state).any():
            raise RuntimeError(f"a row died in the arm {arm}, after the token {tokens}")
    for index in range(rounds):
        record: Record = {}
        for arm in np.roll(ARMS, index).tolist():
            started = time.perf_counter()
            jax.block_until_ready(run(grammars[arm]))
            record[arm] = 1e3 * (time.perf_counter() - started) / steps
        yield record


@cache
def _grammars(vocabulary: VocabularyName, seed: int, data_dir: Path | None) -> dict[str, Any]:
    from xg2jax.decode import DeviceGrammar

    compiler = GrammarCompiler(load_vocabulary(vocabulary).info)
    compiled = []
    for tool in random.Random(seed).sample(tool_pool(data_dir)[0], _GRAMMARS):
        value = {"type": "json_schema", "json_schema": tool.parameters, "max_whitespace_cnt": 1}
        line = {"type": "tag", "begin": "", "content": value, "end": "\n"}
        lines = {"type": "structural_tag", "format": {"type": "plus", "content": line}}
        compiled.append(compiler.compile_structural_tag(lines))
    build = partial(DeviceGrammar.build, compiled, max_depth=3)
    tables = build(tables=True)
    given = tables.masks(np.arange(_FEATURES) + tables.start())
    arms = None, given, tables, build(tables=True, stack_size=32), build(tables=False)
    return dict(zip(ARMS, arms, strict=True))


def _sample_loop(sampler: str, rows: int, steps: int, model: Any, key: Any, grammar: Any) -> Any:
    import jax
    import jax.numpy as jnp

    barrier: Any = jax.lax.optimization_barrier
    has_state = not (grammar is None or isinstance(grammar, jax.Array))

    def step(index: Any, carry: Any) -> Any:
        tokens, state = carry
        logits = jax.nn.one_hot(tokens % _FEATURES, _FEATURES) @ model
        if has_state:
            masks = grammar.masks(state)
        else:  # the barrier keeps the look-up out of the pass over the logits
            masks = None if grammar is None else barrier(grammar[tokens % _FEATURES])
        tokens = _sample(sampler, logits, masks, jax.random.fold_in(key, index))
        return tokens, grammar.advance(state, tokens) if has_state else state

    row = jnp.arange(rows, dtype=jnp.int32)
    start = grammar.start(row % _GRAMMARS) if has_state else row
    return jax.lax.fori_loop(0, steps, step, (row, start))


def _sample(sampler: str, logits: Any, masks: Any, key: Any) -> Any:
    import jax

    from xg2jax.decode import Request, apply_masks
    from xg2jax.decode.sampling import DRAWS_PER_TOKEN, Settings, nan_to_inf, sample

    logits = logits if masks is None else apply_masks(logits, masks)
    if sampler == "categorical":
        return jax.random.categorical(key, logits)
    draws = jax.random.uniform(key, (len(logits), DRAWS_PER_TOKEN))
    settings = Settings.of([Request([0], temperature=1.0)] * len(logits))
    return sample(nan_to_inf(logits), settings, draws)
