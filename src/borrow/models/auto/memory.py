"""What a fit of `auto` takes beyond its data. The figures lie just under the least that was measured."""

from borrow.data.signals import Signals
from borrow.models.base import Context
from borrow.models.footprint import footprint


def memory_needed(data: Signals, context: Context) -> int:
    """The two tasks are learned one after the other, so the larger decides."""
    by_task = {
        "rank": footprint(data, per_row=48, per_user=64, per_item=512),
        "rate": footprint(data, per_row=32, per_user=256, per_item=256),
    }
    return max(by_task[task] for task in context.tasks)
