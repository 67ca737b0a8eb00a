"""The decode loop: one jitted `lax.while_loop`, which calls the host only when a row needs it.

    forward pass -> [collect_masks] -> mask and sample -> [report_steps] -> next step

A row is free, masked from tables, or masked by the host. With a row of the last kind both calls are
made in every step: `report_steps` hands the tokens to a worker, and `collect_masks` waits for that
worker's masks only once the logits exist. XLA does not overlap a single callback with other work;
this pair does.
Otherwise steps pile up in a buffer, and are reported as often as the host asks.

The device sees stop tokens and the budget itself, and leaves at once. Any other ending is found by
the host, which is a step or more behind and drops the tokens that came after it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from xg2jax.decode.device.grammar import DeviceGrammar
from xg2jax.decode.frozen import Frozen, run_layer
from xg2jax.decode.host_calls import call_host
from xg2jax.decode.loop_inputs import Rows, Stops
from xg2jax.decode.mask_kernels import MaskKernel, apply_masks
from xg2jax.decode.request import LogitsFunction
from xg2jax.decode.sampling import is_penalized, nan_to_inf, penalize, sample
from xg2jax.decode.scores import SCORE_WORDS, pack_scores, score
from xg2jax.models.placement import DATA, MODEL, Placement
from xg2jax.models.protocol import Cache

MOST_UNREPORTED_STEPS = 16
EMPTY_MASK = -2  # Reported in place of a token, like `sampling.NO_TOKEN`.


class Run(NamedTuple):
    """What all rows share in one run of the loop."""

    handle: Any  # Of the `LoopHost`.
    max_steps: Any
    needs_masks: Any  # Whether any row is masked by the host.
    free_text_mask: Any
    tables: DeviceGrammar | None = None


class _Progress(NamedTuple):
    steps: jax.Array
    reported: jax.Array
    interval: jax.Array  # Steps between two reports. 0 ends the loop.


class _State(NamedTuple):
    progress: _Progress
    rows: Rows
    unreported: jax.Array  # int32 [rows, steps, 1 + SCORE_WORDS]: each token, then its scores.
    cache: Cache


@partial(jax.jit, static_argnames=("placement", "kernel", "functions"), donate_argnames="cache")
def decode_loop(
    frozen: Frozen,
    cache: Cache,
    rows: Rows,
    run: Run,
    *,
    placement: Placement,
    kernel: MaskKernel,
    functions: tuple[LogitsFunction, ...],
) -> tuple[Cache, jax.Array]:
    """Decodes until a row ends, `max_steps` are done or the host says so.

    The tokens go to the host as they come. The rows' states in the tables are returned.
    """
    model = frozen.thaw()
    layers = [Frozen.of(layer) for layer in model.layers]  # Alike ones are then traced only once.
    row_ids = jnp.arange(len(rows.lengths), dtype=jnp.int32)
    finish: Any = partial(
        _finish_step, kernel=kernel, functions=functions, is_sharded=placement.mesh is not None
    )
    if placement.mesh is not None:
        # Callbacks run once on each device only under `shard_map`.
        by_row, shared = PartitionSpec(DATA), PartitionSpec()
        finish = jax.shard_map(
            finish,
            mesh=placement.mesh,
            in_specs=(shared, shared, by_row, by_row, by_row, by_row),
            out_specs=(shared, by_row, by_row),
            check_vma=False,
        )

    def step(state: _State) -> _State:
        positions = state.rows.lengths[:, None] - 1
        hidden = model.embed(jnp.take_along_axis(state.rows.history, positions, axis=1))
        cache = []
        for layer, layer_cache in zip(layers, state.cache, strict=True):
            hidden, layer_cache = run_layer(placement, layer, hidden, positions, layer_cache)
            cache.append(layer_cache)
        # Unless the logits are split as the output matrix is, XLA gathers that matrix instead.
        logits = placement.constrain(model.unembed(hidden)[:, 0].astype(jnp.float32), DATA, MODEL)
        finished = finish(run, state.progress, state.rows, state.unreported, row_ids, logits)
        return _State(*finished, cache)  # type: ignore[call-arg]

    unreported = jnp.zeros((len(row_ids), MOST_UNREPORTED_STEPS, 1 + SCORE_WORDS), jnp.int32)
    start = _State(_Progress(jnp.int32(0), jnp.int32(0), jnp.int32(1)), rows, unreported, cache)
    end = jax.lax.while_loop(lambda state: state.progress.interval > 0, step, start)
    return end.cache, placement.constrain(end.rows.table_state)


def _finish_step(
    run: Run,
    progress: _Progress,
    rows: Rows,
    unreported: jax.Array,
    row_ids: jax.Array,
    logits: jax.Array,
    *,
    kernel: MaskKernel,
    functions: tuple[LogitsFunction, ...],
    is_sharded: bool,
) -> tuple[_Progress, Rows, jax.Array]:
    """From one device's logits to its rows' next tokens."""
    masks, temperature = _masks(run, progress.steps, rows, row_ids, logits)
    masks = _avoid_stops(masks, rows.stops, progress.steps)

    def mask(logits: jax.Array) -> jax.Array:
        return nan_to_inf(apply_masks(logits, masks, kernel=kernel))

    # Nothing fuses across a branch, and one that changed nothing would still copy.
    masked = jax.lax.cond(
        is_penalized(rows.settings, rows.bias) | bool(functions),
        lambda: mask(_adjust(logits, rows, functions)),
        lambda: mask(logits),
    )
    settings = rows.settings._replace(temperature=temperature)
    sampled = sample(masked, settings, rows.draws[:, progress.steps])
    sampled = jnp.where(masks.any(axis=1), sampled, EMPTY_MASK)
    token_ids = jnp.maximum(sampled, 0)

    scores = _or_zeros(
        (rows.top_logprobs >= 0).any(),
        lambda: pack_scores(score(logits, token_ids, rows.top_logprobs.max(), masks)),
    )
    record = jnp.concatenate([sampled[:, None], scores], axis=1)
    unreported = unreported.at[:, progress.steps - progress.reported].set(record)

    stops = (rows.stops.token_ids == sampled[:, None]) & rows.stops.ends_row
    has_ended = (rows.is_live & ((sampled < 0) | stops.any(axis=1))).any()
    rows = rows._replace(
        history=rows.history.at[jnp.arange(len(logits)), rows.lengths].set(token_ids, mode="drop"),
        lengths=rows.lengths + rows.is_live,
    )
    if run.tables is not None:
        advanced = run.tables.advance(jnp.maximum(rows.table_state, 0), sampled)
        rows = rows._replace(table_state=jnp.where(rows.table_state < 0, -1, advanced))
    return _report(run, progress, unreported, has_ended, is_sharded), rows, unreported


def _masks(
    run: Run, step: jax.Array, rows: Rows, row_ids: jax.Array, logits: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Each row's mask, and its temperature, which a rule of its grammar may set."""
    shapes = (
        jax.ShapeDtypeStruct((len(row_ids), len(run.free_text_mask)), jnp.int32),
        jax.ShapeDtypeStruct(row_ids.shape, jnp.float32),
    )
    # Passing a logit makes the call wait for the forward pass.
    call = partial(call_host, run.handle, "collect_masks", shapes, step, row_ids, logits[0, 0])
    masks, temperature = _or_zeros(run.needs_masks, partial(call, cacheable=True))
    masks = jnp.where(rows.on_host[:, None], masks, run.free_text_mask)
    if run.tables is not None:
        looked_up = run.tables.masks(jnp.maximum(rows.table_state, 0))
        masks = jnp.where(rows.table_state.reshape(len(masks), -1)[:, :1] < 0, masks, looked_up)
    return masks, jnp.where(rows.on_host, temperature, rows.settings.temperature)


def _avoid_stops(masks: jax.Array, stops: Stops, step: jax.Array) -> jax.Array:
    """Forbids the stop tokens that are not wanted yet, unless the row has nothing else."""
    word, bit = jnp.divmod(stops.token_ids, 32)
    bits = jnp.where(step < stops.avoided_steps, jnp.int32(1) << bit, 0)
    others = masks & ~jnp.zeros_like(masks).at[jnp.arange(len(masks))[:, None], word].add(bits)
    return jnp.where(others.any(axis=1, keepdims=True), others, masks)


def _adjust(logits: jax.Array, rows: Rows, functions: tuple[LogitsFunction, ...]) -> jax.Array:
    """Penalties, then the bias, then the user's function. The mask comes after all three."""
    logits = penalize(
        logits, rows.settings, rows.history, rows.prompt_lengths, rows.lengths, rows.bias
    )
    for index, function in enumerate(functions):
        changed = jax.vmap(function)(logits, rows.history, rows.lengths).astype(logits.dtype)
        logits = jnp.where(rows.function[:, None] == index, changed, logits)
    return logits


def _report(
    run: Run, progress: _Progress, unreported: jax.Array, has_ended: jax.Array, is_sharded: bool
) -> _Progress:
    steps = progress.steps + 1
    is_last = (has_ended | (steps == run.max_steps)).astype(jnp.int32)
    if is_sharded:
        is_last = jax.lax.pmax(is_last, (DATA, MODEL))

    def report() -> _Progress:
        # Every process follows every row, so that all of them schedule alike.
        records = jax.lax.all_gather(unreported, DATA, tiled=True) if is_sharded else unreported
        shape = jax.ShapeDtypeStruct((), jnp.int32)
        interval = call_host(
            run.handle, "report_steps", shape, steps, is_last, records, cacheable=True
        )
        if is_sharded:
            interval = jax.lax.pmin(interval, (DATA, MODEL))
        return _Progress(steps, steps, interval)

    is_due = (is_last > 0) | (steps - progress.reported == progress.interval)
    after: _Progress = jax.lax.cond(is_due, report, lambda: progress._replace(steps=steps))
    return after


def _or_zeros(is_needed: jax.Array, compute: Callable[[], Any]) -> Any:
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(compute))
    return jax.lax.cond(is_needed, compute, lambda: zeros)
