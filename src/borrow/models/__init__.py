"""The model interface, the registry, and the models."""
