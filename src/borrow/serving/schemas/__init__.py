"""The HTTP requests and responses, and the parsing of a request into its schema."""
