# xg2jax run decode_overhead
experiment: decode_overhead
description: What new grammars add to a step of a nearly weightless model, with ample and tight budgets.
repeats: 3
settings:
  budget: [ample, tight]
  vocabulary: [llama3, mistral_v1]
  batch: 64
  tokens: 48
  rounds: 16
quick: {repeats: 1, vocabulary: mistral_v1, batch: 1, tokens: 16, rounds: 2}
