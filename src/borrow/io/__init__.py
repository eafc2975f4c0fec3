"""From a file, a database or a frame to a Polars frame with a header."""
