"""The ranking half of `auto`: retrieve candidates with each signal, then re-rank them."""
