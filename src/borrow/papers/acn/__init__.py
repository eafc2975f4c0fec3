"""ACN: ratings for cold-start users, from their reviews in other domains."""
