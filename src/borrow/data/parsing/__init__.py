"""Giving the cells and columns of a table their types."""
