"""DML and DML-A."""
