"""From queries to ranked lists: the catalogue, rules, fallback and reasons."""
