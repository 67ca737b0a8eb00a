"""What new grammars add to the decoder's step, where no model's arithmetic hides it.

The model is nearly weightless, so a free step is little more than writing logits and choosing from
them. Every constrained row has a JSONSchemaBench schema that its compiler has not seen. An ample
budget is never reached. A tight one holds the schema's shortest output, and ends every row; the
free rows beside which it is timed end after the same numbers of steps.
"""

import statistics
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import PositiveInt

from xg2jax.harness import Record, Report, Stream, experiment, group, spread
from xg2jax.harness.data import vocabularies
from xg2jax.harness.data.vocabularies import VocabularyName
from xg2jax.harness.requests import Names

from ..decoding import json_lines, real_schemas, weightless_llm

if TYPE_CHECKING:
    from xg2jax.decode import LLM

_AMPLE_TOKENS = 4096
_PROMPT_TOKENS = 8


def draw(streams: list[Stream], report: Report) -> None:
    rows = []
    for key, repeats in group(streams, "vocabulary", "batch", "budget").items():
        records = [r for stream in repeats for r in stream.records if r["status"] == "ok"]
        times = (spread(r[field] for r in records) for field in ("free_step_ms", "step_ms"))
        step, latency = (
            [100 * r[field] / r[f"free_{field}"] - 100 for r in records]
            for field in ("step_ms", "latency_ms")
        )
        added = [r["step_ms"] - r["free_step_ms"] for r in records]
        medians = (statistics.median(each) if records else None for each in (step, added))
        rows.append([*key, len(records), *times, spread(step), *medians, spread(latency)])
    header = ["vocabulary", "batch", "budget", "rounds", "free, ms per step"]
    header += ["constrained, ms per step", "step, % more", "its median"]
    header += ["median, ms more", "latency, % more"]
    caption = (
        "Greedy decoding with a nearly weightless model and a new grammar in every row; means ± "
        "the standard deviation over rounds. Steps are timed from the first token on. Latency also "
        "has what a real model's prefill would hide: the first masks and the first closing tokens. "
        "Neither has compiling the grammars. Under a tight budget both sides also pay for starting "
        "the loop again whenever a row ends."
    )
    report.table("decode_overhead", header, rows, caption=caption)


@experiment(report=draw, in_process=True)
def decode_overhead(
    *,
    budget: Literal["ample", "tight"],
    vocabulary: VocabularyName = "llama3",
    width: PositiveInt = 32,
    batch: PositiveInt = 64,
    tokens: PositiveInt = 48,
    rounds: PositiveInt = 8,
    split: Names = None,
    keyword: Names = None,
    seed: int,
    data_dir: Path | None,
) -> Iterator[Record]:
    """One record for each round. A first, untimed round builds what all JSON grammars share."""
    llm = weightless_llm(
        vocabularies.load(vocabulary), width, seed, max_batch_size=batch, prefix_cache_bytes=0
    )
    is_tight = budget == "tight"
    llm.warm_up(None if is_tight else batch, prompt_tokens=_PROMPT_TOKENS, max_tokens=tokens)
    schemas = real_schemas(
        llm.tokenizer.info,
        seed,
        data_dir,
        tokens if is_tight else None,
        split=split,
        keyword=keyword,
    )
    schemas = iter(list(islice(schemas, (rounds + 1) * batch)))  # Frees the screening compiler.
    for round_index in range(-1, rounds):
        tags = map(json_lines, islice(schemas, batch))
        grammars = [llm.compiler.compile_structural_tag(tag) for tag in tags]
        budgets = [tokens if is_tight else _AMPLE_TOKENS] * batch
        constrained, steps = _time(llm, grammars, budgets, None if is_tight else tokens)
        free, _ = _time(llm, [None] * batch, steps, None)
        if round_index >= 0:
            yield {"round": round_index, **constrained} | {f"free_{k}": free[k] for k in free}


def _time(
    llm: "LLM", grammars: Sequence[Any], budgets: Sequence[int], cancel_after: int | None
) -> tuple[Record, list[int]]:
    """The times, and for how many steps each row ran."""
    from xg2jax.decode import Request

    requests = [
        Request([100 + row] * _PROMPT_TOKENS, grammar, max_tokens=budget, ignore_eos=True)
        for row, (grammar, budget) in enumerate(zip(grammars, budgets, strict=True))
    ]
    start = time.perf_counter()
    generations = llm.submit_all(requests)
    if cancel_after is not None:
        deltas = iter(generations[-1])
        for _ in islice(deltas, cancel_after - 1):  # The loop is a step ahead of the text.
            pass
        llm.close()
    results = [generation.result() for generation in generations]
    seconds = time.perf_counter() - start
    if cancel_after is not None:
        steps = [len(result.token_ids) for result in results]
    else:  # A delta for each step, closing tokens coming all in one, and a last with the result.
        steps = [max(len(list(generation)) - 1, 1) for generation in generations]
    first = min(result.first_token_seconds or seconds for result in results)
    step_ms = 1e3 * (seconds - first) / max(max(steps) - 1, 1)
    return {"step_ms": step_ms, "latency_ms": 1e3 * seconds}, steps
