"""What several papers use: the PyTorch loop, the study runner, and review text."""
