"""Sequence networks: trained with PyTorch, and served from arrays without it."""
