"""ACN, and its baselines CATN and ANR, which share its documents and training."""
