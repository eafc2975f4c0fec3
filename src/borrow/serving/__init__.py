"""A model file behind HTTP. Nothing here scores an item: `Recommender.requests` does."""

from importlib.util import find_spec

from borrow.errors import BorrowError

if not all(map(find_spec, ("fastapi", "fastapi_offline", "prometheus_client", "uvicorn"))):
    raise BorrowError(
        "serving needs FastAPI and Uvicorn; install the extra 'serve' from the clone: pip install '.[serve]'"
    )

from borrow.serving.service import Service
from borrow.serving.supervisor import serve

__all__ = ["Service", "serve"]
