"""The ranking half of `auto`: retrieve candidates with each signal, then learn how to blend them."""
