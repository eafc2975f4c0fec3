"""Readers of public data sets in their original files. `borrow.datasets` exports them."""
