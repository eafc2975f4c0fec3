"""The simple models that the others are compared with."""
