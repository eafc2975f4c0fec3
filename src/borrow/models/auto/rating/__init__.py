"""Ratings: a Bayesian factorisation whose priors are the signals. `docs/rating-model.md` has the mathematics."""
