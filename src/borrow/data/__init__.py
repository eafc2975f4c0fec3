"""Reading tables, recognising their columns, and turning ids into indices."""
