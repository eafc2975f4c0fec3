"""Ratings: a Bayesian factorisation with side features in its priors. See `docs/rating-model.md`."""
