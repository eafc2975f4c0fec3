"""Ratings: a Bayesian factorisation whose priors are the signals. See `docs/rating-model.md`."""
