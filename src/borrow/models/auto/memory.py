"""What a fit of `auto` takes beyond its data. The figures lie under the least that was measured."""

from borrow.data.signals import Signals
from borrow.models.base import Context
from borrow.models.footprint import footprint


def memory_needed(data: Signals, context: Context) -> int:
    """The two tasks are learned one after the other, so the larger decides."""
    by_task = {
        "rank": footprint(data, per_row=20, per_user=48, per_item=320),
        "rate": footprint(data, per_row=24, per_user=512, per_item=384),
    }
    return max(by_task[task] for task in context.tasks)
