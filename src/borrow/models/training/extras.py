"""PyTorch is an extra. Training needs it; settings, states and predictions do not."""

from importlib.util import find_spec

from borrow.errors import BorrowError


def require_torch(model: str) -> None:
    """Call this before importing any module that trains."""
    if find_spec("torch") is None:
        raise BorrowError(f"training {model} needs PyTorch; in the clone, run: pip install '.[neural]'")
