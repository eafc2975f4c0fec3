def command() -> None:
    """Run the whole job on a generated shop."""
