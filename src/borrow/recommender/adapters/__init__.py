"""Frames and JSON records, converted to the engine's requests and from its results."""
