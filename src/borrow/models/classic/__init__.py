"""Small models with closed forms."""
