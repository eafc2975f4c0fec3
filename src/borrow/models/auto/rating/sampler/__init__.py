"""The Gibbs sampler that fits the rating model. `gibbs.py` has one sweep; start there."""
