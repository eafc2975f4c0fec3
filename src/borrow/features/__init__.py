"""Signals, attributes and text as the arrays that models take."""
