"""Holdouts, validation and early stopping, for any model."""
