"""The training loop of every neural model.

A model builds its network inside `session`, describes an epoch as one or more `Phase`s, and calls `train`.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from threading import Lock

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from borrow._utils.execution import Executor, Progress, Result, Task
from borrow.arrays import Floats
from borrow.errors import SettingError
from borrow.models.base import Context, Device
from borrow.models.training.early_stopping import BestEpoch, Schedule, check_finite, run_epochs

_LOCK = Lock()
_callers_threads: list[int] = []


@dataclass(frozen=True)
class Session:
    """Where a network lives, and its source of chance.

    PyTorch's global generator is never used, so fits on several threads disturb neither one another nor the
    caller. Make weights and noise here, not with the layers of `torch.nn` that draw their own.
    """

    device: torch.device
    random: torch.Generator
    executor: Executor

    def tensor(self, values: ArrayLike, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.tensor(np.asarray(values), dtype=dtype, device=self.device)

    def empty(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def normal(self, *shape: int) -> Tensor:
        return self.empty(*shape).normal_(generator=self.random)

    def glorot(self, rows: int, columns: int) -> Tensor:
        return nn.init.xavier_uniform_(self.empty(rows, columns), generator=self.random)

    def linear(self, inputs: int, outputs: int) -> nn.Linear:
        layer = nn.Linear(inputs, outputs, device="meta")
        layer.weight = nn.Parameter(self.glorot(outputs, inputs))
        layer.bias = nn.Parameter(self.empty(outputs).zero_())
        return layer

    def dropout_mask(self, rate: float, *shape: int) -> Tensor:
        """What dropout multiplies by."""
        return self.empty(*shape).bernoulli_(1 - rate, generator=self.random).div_(1 - rate)

    def shuffled(self, rows: int) -> Tensor:
        return torch.randperm(rows, generator=self.random, device=self.device)

    def map(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        """Fixed blocks of tensor work, in order, side by side on a CPU. `work` must draw nothing."""

        def on_one_thread(task: Task) -> Result:
            if torch.get_num_threads() > 1:
                torch.set_num_threads(1)
            return work(task)

        spread = len(tasks) > 1 and self.device.type == "cpu"
        return self.executor.map(on_one_thread, tasks) if spread else map(work, tasks)


@dataclass(frozen=True)
class Phase:
    """One pass over some rows."""

    optimiser: torch.optim.Optimizer
    losses: Callable[[], Iterable[Tensor]]
    """Yields each batch's loss. The optimiser steps before the next is asked for."""

    @classmethod
    def adam(cls, network: nn.Module, rate: float, losses: Callable[[], Iterable[Tensor]]) -> "Phase":
        return cls(torch.optim.Adam(network.parameters(), rate, fused=True), losses)


def device_for(choice: Device) -> torch.device:
    present = choice != "cpu" and torch.cuda.is_available()
    if choice == "cuda" and not present:
        raise SettingError(
            "the device 'cuda' was asked for, but PyTorch finds no GPU; "
            "choose 'cpu' or 'auto', or install a build of PyTorch for CUDA"
        )
    return torch.device("cuda", torch.cuda.current_device()) if present else torch.device("cpu")


@contextmanager
def session(context: Context, purpose: str) -> Iterator[Session]:
    """Hold PyTorch to one thread, as its sums vary with their number. `context.executor` spreads the work."""
    device = device_for(context.device)
    random = torch.Generator(device).manual_seed(int(context.random(purpose).integers(2**63)))
    with _LOCK:
        # A new thread inherits the limit of a session under way, so only the first can read the caller's.
        _callers_threads.append(_callers_threads[0] if _callers_threads else torch.get_num_threads())
        torch.get_num_threads()  # on a thread's first call, PyTorch overwrites that thread's limit
        torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield Session(device, random, context.executor)
    finally:
        with _LOCK:
            torch.set_num_threads(_callers_threads.pop())


def train(
    step: str,
    network: nn.Module,
    phases: Sequence[Phase],
    schedule: Schedule,
    progress: Progress,
    error: Callable[[], float] | None = None,
    *,
    averaging: float = 0,
    tolerance: float = 0,
) -> BestEpoch[dict[str, Tensor]]:
    """Run the phases in turn, once an epoch, and leave `network` in evaluation mode with its best weights.

    Args:
        error: Scores the network on validation rows; lower is better. Without it the last weights are kept.
        averaging: The decay of a moving average of the weights, which is what is validated and kept.
        tolerance: Stop once an epoch changes the loss by less.
    """
    weights = _Weights(network, averaging)

    def snapshot() -> dict[str, Tensor]:
        with weights.averaged():
            return {name: values.clone() for name, values in network.state_dict().items()}

    def epochs() -> Iterator[Callable[[], dict[str, Tensor]]]:
        last_loss = math.inf
        for epoch in count(1):
            network.train()
            check_finite(step, epoch, loss := sum(_run(phase) for phase in phases))
            weights.average(epoch)
            yield snapshot
            if abs(loss - last_loss) < tolerance:
                return
            last_loss = loss

    def validate(_: object) -> float:
        assert error is not None
        network.eval()
        with torch.no_grad(), weights.averaged():
            return error()

    best = run_epochs(step, epochs(), schedule, progress, validate if error else None)
    network.load_state_dict(best.state)
    network.eval()
    check_finite(step, best.epochs, [float(values.sum()) for values in best.state.values()])
    return best


def as_array(values: Tensor) -> Floats:
    """A copy in main memory. States hold only these, so a model loads wherever it was trained."""
    return np.array(values.numpy(force=True), np.float32, order="C")


def _run(phase: Phase) -> float:
    losses = []
    for loss in phase.losses():
        phase.optimiser.zero_grad()
        torch.autograd.backward(loss)
        phase.optimiser.step()
        losses.append(loss.detach())
    # Read back once, as each reading makes a GPU wait.
    return float(sum(losses))


class _Weights:
    """A network's weights and their moving average."""

    def __init__(self, network: nn.Module, decay: float) -> None:
        self._decay = decay
        self._pairs = [(live, live.detach().clone()) for live in network.parameters() if decay]

    def average(self, epoch: int) -> None:
        # A short memory at first, or the random start would linger.
        decay = min(self._decay, (1 + epoch) / (10 + epoch))
        for live, mean in self._pairs:
            mean.lerp_(live.detach(), 1 - decay)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for live, mean in self._pairs:
            live.data, mean.data = mean.data, live.data
