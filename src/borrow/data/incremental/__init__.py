"""New rows onto stored ones, for histories and updates."""
