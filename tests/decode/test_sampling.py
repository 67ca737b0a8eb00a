"""Sampling without a sort, against sorting."""

import jax
import numpy as np
import pytest

from xg2jax.decode import Request
from xg2jax.decode.sampling import NO_TOKEN, Settings, nan_to_inf, sample, truncate

VOCAB_SIZE = 600


def settings(*rows):
    return Settings.of([Request("x", **row) for row in rows])


def kept_by_sorting(weights, top_k, top_p, min_p):
    order = np.argsort(-weights)[: top_k or None]
    probabilities = weights[order].astype(float) / weights[order].sum(dtype=float)
    if top_p < 1:
        order = order[np.cumsum(probabilities) - probabilities < top_p]
    return {i for i in order.tolist() if weights[i] >= min_p}


def test_truncation_equals_sorting():
    random = np.random.default_rng(0)
    rows = [
        {"top_k": top_k, "top_p": top_p, "min_p": min_p}
        for top_k in (0, 1, 7, 599, 10**40)
        for top_p in (1e-44, 0.3, 0.9, 1.0)
        for min_p in (0.0, 0.02, 1.0)
    ]
    logits = random.normal(0, 2, (len(rows), VOCAB_SIZE)).astype(np.float32)
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    kept = np.asarray(jax.jit(truncate)(weights, settings(*rows)))
    for row, before, after in zip(rows, weights, kept, strict=True):
        assert set(np.flatnonzero(after).tolist()) == kept_by_sorting(before, **row), row


def test_draws_follow_the_distribution():
    count, allowed = 4000, [3, 255, 256, 599]
    probabilities = np.array([0.1, 0.2, 0.3, 0.4])
    logits = np.full((count, VOCAB_SIZE), -np.inf, np.float32)
    logits[:, allowed] = 2 * np.log(probabilities)
    draws = np.random.default_rng(0).random((count, 2), np.float32)
    hot = jax.tree.map(lambda column: column.repeat(count), settings({"temperature": 2.0}))
    counts = np.bincount(jax.jit(sample)(logits, hot, draws), minlength=VOCAB_SIZE)
    assert counts[allowed].sum() == count
    assert counts[allowed] / count == pytest.approx(probabilities, abs=0.03)


def test_extremes_never_pick_a_masked_token():
    rows = [{"temperature": value} for value in (0.0, 1e-30, 1e-5, 1.0, 1e30)]
    logits = np.full((len(rows), VOCAB_SIZE), -np.inf, np.float32)
    logits[:, [300, 301]] = [-1e4, 5.0]
    run = jax.jit(sample)
    for draw, hottest in ((0.0, 300), (np.nextafter(np.float32(1), 0), 301)):
        draws = np.full((len(rows), 2), draw, np.float32)
        assert run(logits, settings(*rows), draws).tolist() == [301, 301, 301, 301, hottest]
    logits[0], logits[3, 7], logits[4, 7] = -np.inf, np.nan, np.inf
    logits = nan_to_inf(logits)
    assert run(logits, settings(*rows), draws).tolist() == [NO_TOKEN, 301, 301, NO_TOKEN, NO_TOKEN]
