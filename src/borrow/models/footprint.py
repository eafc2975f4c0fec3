"""What a fit adds to the memory of its data. Estimates lean low, so that none that works is refused."""

from borrow._utils.memory import require_memory
from borrow.data.signals import Signals


def footprint(data: Signals, per_row: float = 24, per_user: float = 16, per_item: float = 16) -> int:
    """Bytes that grow in step with the data. The defaults pay for a row a pair, which every model builds."""
    rows = sum(len(signal) for signal in data.interactions.values())
    items = sum({signal.domain: signal.n_items for signal in data.interactions.values()}.values())
    return int(per_row * rows + per_user * data.n_users + per_item * items)


def check_fit(model: str, data: Signals, needed: int) -> None:
    rows = sum(len(signal) for signal in data.interactions.values())
    other = "spread it with --cluster" if model == "auto" else "use the default model or smaller settings"
    require_memory(
        needed,
        f"fitting {model} to {rows:,} rows, {data.n_users:,} users and {data.n_items:,} items",
        f"read fewer rows with --where, leave out a signal, or {other}",
    )
