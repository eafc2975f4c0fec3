"""NCCF: user-based nearest neighbours, with genres."""
