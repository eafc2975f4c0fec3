"""The subcommands: a function for each, whose parameters are its options."""
