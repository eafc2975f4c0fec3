"""From typed tables to indexed signals."""
