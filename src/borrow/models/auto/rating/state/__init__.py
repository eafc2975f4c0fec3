"""What a fitted rating model holds and saves. `posterior.py` has the whole; start there."""
