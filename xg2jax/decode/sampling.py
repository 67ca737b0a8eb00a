"""From logits to tokens, with each row's own settings as data.

Nothing is sorted: top-k and top-p find their cut-off by bisection, and a token is drawn by
inverting the cumulative distribution. A stage that no row uses is skipped at run time.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

if TYPE_CHECKING:
    from xg2jax.decode.request import Request

NO_TOKEN = -1
DRAWS_PER_TOKEN = 2

_BLOCK = 256
_LOWEST_TEMPERATURE = 1e-6  # Below this, dividing by it is no longer safe; decode greedily.


class Settings(NamedTuple):
    """float32 [rows] each, named as in `Request`."""

    temperature: Any
    top_k: Any
    top_p: Any
    min_p: Any
    frequency_penalty: Any
    presence_penalty: Any
    repetition_penalty: Any

    @classmethod
    def of(cls, requests: Sequence["Request"]) -> "Settings":
        def column(name: str) -> Any:
            return np.array([min(getattr(each, name), 1e30) for each in requests], np.float32)

        return cls(*map(column, cls._fields))


class Bias(NamedTuple):
    """What to add to the logits of some tokens, [rows, entries]. Padding adds zero."""

    token_ids: Any
    values: Any


def is_penalized(settings: Settings, bias: Bias) -> jax.Array:
    """Whether `penalize` would change any row."""
    by_count = (settings.frequency_penalty != 0) | (settings.presence_penalty != 0)
    return jnp.any(by_count | (settings.repetition_penalty != 1) | (bias.values != 0).any(axis=1))


def penalize(
    logits: jax.Array,
    settings: Settings,
    history: jax.Array,
    prompt_lengths: jax.Array,
    lengths: jax.Array,
    bias: Bias,
) -> jax.Array:
    """`history` is int32 [rows, slots]: each row's prompt, then its output up to `lengths`."""
    row, slot = jnp.arange(len(logits))[:, None], jnp.arange(history.shape[1])
    # One count for both: an output token adds 2, and the lowest bit is left for the prompt.
    seen = jnp.zeros(logits.shape, jnp.int32)
    seen = seen.at[row, history].max((slot < prompt_lengths[:, None]).astype(jnp.int32))
    is_output = (slot >= prompt_lengths[:, None]) & (slot < lengths[:, None])
    seen = seen.at[row, history].add(2 * is_output.astype(jnp.int32))
    repetition, in_output = settings.repetition_penalty[:, None], seen >> 1
    weakened = jnp.where(logits > 0, logits / repetition, logits * repetition)
    logits = jnp.where(seen > 0, weakened, logits)
    logits -= settings.frequency_penalty[:, None] * in_output
    logits = jnp.subtract(logits, settings.presence_penalty[:, None] * (in_output > 0))
    return logits.at[row, bias.token_ids].add(bias.values)


def nan_to_inf(logits: jax.Array) -> jax.Array:
    """What `sample` needs first, since a CPU's maximum may skip a NaN. It fuses with a mask."""
    return jnp.where(jnp.isnan(logits), jnp.inf, logits)


def sample(logits: jax.Array, settings: Settings, draws: jax.Array) -> jax.Array:
    """int32 [rows], from uniform `draws` [rows, DRAWS_PER_TOKEN]; never a token at minus infinity.

    A row with plus infinity, or with no finite logit, gets `NO_TOKEN`. See `nan_to_inf`.
    """
    best = logits.max(axis=1, keepdims=True)
    is_random = settings.temperature >= _LOWEST_TEMPERATURE

    def drawn(greedy: jax.Array) -> jax.Array:
        weights = jnp.exp((logits - best) / jnp.where(is_random, settings.temperature, 1)[:, None])
        return jnp.where(is_random, draw_weighted(truncate(weights, settings), draws), greedy)

    token_ids = jnp.zeros(len(logits), jnp.int32)
    token_ids = _only_if(~is_random, lambda _: _first(logits == best), token_ids)
    token_ids = _only_if(is_random, drawn, token_ids)
    return jnp.where(jnp.isfinite(best[:, 0]), token_ids, NO_TOKEN)


def truncate(weights: jax.Array, settings: Settings) -> jax.Array:
    """Top-k, then top-p, then min-p, on weights whose largest is 1. Ties at a cut-off stay."""

    def top_k(weights: jax.Array) -> jax.Array:
        wanted = jnp.where(settings.top_k > 0, settings.top_k, jnp.inf)
        return _keep_heaviest(weights, jnp.ones_like(weights), wanted)

    def top_p(weights: jax.Array) -> jax.Array:
        wanted = jnp.where(settings.top_p < 1, settings.top_p * weights.sum(axis=1), jnp.inf)
        return _keep_heaviest(weights, weights, wanted)

    weights = _only_if(settings.top_k > 0, top_k, weights)
    weights = _only_if(settings.top_p < 1, top_p, weights)
    return jnp.where(weights >= settings.min_p[:, None], weights, 0)


def _only_if(
    needed: jax.Array, change: Callable[[jax.Array], jax.Array], value: jax.Array
) -> jax.Array:
    changed: jax.Array = jax.lax.cond(needed.any(), change, lambda same: same, value)
    return changed


def _keep_heaviest(weights: jax.Array, worth: jax.Array, wanted: jax.Array) -> jax.Array:
    """Zeroes all but the fewest heaviest weights whose `worth` adds up to `wanted`."""
    # Non-negative floats sort as their bit patterns do, and those up to 1 fit in 30 bits.
    patterns = jax.lax.bitcast_convert_type(weights, jnp.int32)

    def try_bit(index: jax.Array, cutoff: jax.Array) -> jax.Array:
        higher = cutoff | (jnp.int32(1 << 29) >> index.astype(jnp.int32))
        kept = jnp.where(patterns >= higher[:, None], worth, 0).sum(axis=1)
        return jnp.where((kept >= wanted) & (kept > 0), higher, cutoff)

    cutoff = jax.lax.fori_loop(0, 30, try_bit, jnp.zeros(len(weights), jnp.int32))
    return jnp.where(patterns >= cutoff[:, None], weights, 0)


def draw_weighted(weights: jax.Array, draws: jax.Array) -> jax.Array:
    """A block of tokens, then a token in it: two short cumulative sums instead of a long one."""
    rows, vocab_size = weights.shape
    blocks = jnp.pad(weights, [(0, 0), (0, -vocab_size % _BLOCK)]).reshape(rows, -1, _BLOCK)
    block = _invert(blocks.sum(axis=2), draws[:, 0])
    return block * _BLOCK + _invert(blocks[jnp.arange(rows), block], draws[:, 1])


def _invert(weights: jax.Array, draw: jax.Array) -> jax.Array:
    # Taking the last positive weight that starts at or before the draw means that no rounding
    # can select a weight of zero.
    ends = jnp.cumsum(weights, axis=1)
    starts = jnp.pad(ends[:, :-1], [(0, 0), (1, 0)])
    reached = (weights > 0) & (starts <= draw[:, None] * ends[:, -1:])
    return jnp.where(reached, jnp.arange(weights.shape[1], dtype=jnp.int32), 0).max(axis=1)


def _first(chosen: jax.Array) -> jax.Array:
    # A plain minimum is several times faster on a CPU than argmax's reduction over pairs.
    size = chosen.shape[1]
    return jnp.where(chosen, jnp.arange(size, dtype=jnp.int32), size - 1).min(axis=1)
