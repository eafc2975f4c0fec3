"""Self-taught deep regression: a stacked denoising autoencoder, whose encoder then gets a linear head."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from borrow._utils.execution import Progress
from borrow.arrays import Floats
from borrow.models.training.early_stopping import Schedule
from borrow.models.training.neural import Phase, Session, as_array, train

_BATCH = 256
_LEARNING_RATE = 0.005
_PATIENCE = 20
_ONE_HELD_IN = 10


@dataclass(frozen=True)
class Regression:
    """How to learn a map from a few examples and many more inputs that have no answer."""

    name: str
    layers: tuple[int, int]
    noise: float
    pretraining_epochs: int
    epochs: int
    session: Session
    progress: Progress

    def predict(self, inputs: Floats, examples: Floats, answers: Floats, unlabelled: Floats) -> Floats:
        """The answer for each of `inputs`. With nothing `unlabelled`, the network starts at random."""
        into, out_of = _Units.of(examples), _Units.of(answers)
        widths = (inputs.shape[1], *self.layers)
        first, second = (nn.Sequential(self.session.linear(*widths[n : n + 2]), nn.ReLU()) for n in (0, 1))
        if len(unlabelled):
            self._pretrain(first, second, widths, self.session.tensor(into.standard(unlabelled)))
        network = nn.Sequential(first, second, self.session.linear(widths[-1], answers.shape[1]))
        given, wanted = (
            self.session.tensor(into.standard(examples)),
            self.session.tensor(out_of.standard(answers)),
        )
        self._fit("regression", network, given, wanted, 0, self.epochs)
        return out_of.original(as_array(network(self.session.tensor(into.standard(inputs)))))

    def _pretrain(self, first: nn.Module, second: nn.Module, widths: tuple[int, ...], inputs: Tensor) -> None:
        # Standardised inputs have both signs, so only the inner reconstruction ends in a ReLU.
        undo_first = self.session.linear(widths[1], widths[0])
        undo_second = nn.Sequential(self.session.linear(widths[2], widths[1]), nn.ReLU())
        self._denoise("first layer", nn.Sequential(first, undo_first), inputs)
        self._denoise("second layer", nn.Sequential(second, undo_second), first(inputs).detach())
        self._denoise("whole autoencoder", nn.Sequential(first, second, undo_second, undo_first), inputs)

    def _denoise(self, stage: str, network: nn.Module, clean: Tensor) -> None:
        noise = self.noise * float(clean.std(correction=0))
        self._fit(stage, network, clean, clean, noise, self.pretraining_epochs)

    def _fit(
        self, stage: str, network: nn.Module, given: Tensor, wanted: Tensor, noise: float, epochs: int
    ) -> None:
        n_held = len(given) // _ONE_HELD_IN
        held, shown = self.session.shuffled(len(given)).tensor_split([n_held])

        def losses() -> Iterator[Tensor]:
            for rows in torch.split(shown[self.session.shuffled(len(shown))], _BATCH):
                batch = given[rows]
                noisy = batch + noise * self.session.normal(*batch.shape) if noise else batch
                yield _distance(network(noisy), wanted[rows])

        error = (lambda: float(_distance(network(given[held]), wanted[held]))) if n_held else None
        phase = Phase.adam(network, _LEARNING_RATE, losses)
        train(f"{self.name}: {stage}", network, [phase], Schedule(epochs, _PATIENCE), self.progress, error)


@dataclass(frozen=True, eq=False)
class _Units:
    """Embeddings come at any scale. One divisor for all their dimensions keeps distances in proportion."""

    centre: Floats
    spread: float

    @classmethod
    def of(cls, vectors: Floats) -> "_Units":
        centre = vectors.mean(axis=0)
        return cls(centre, float(np.std(vectors - centre)))

    def standard(self, vectors: Floats) -> Floats:
        return (vectors - self.centre) / np.float32(self.spread or 1)

    def original(self, standard: Floats) -> Floats:
        return standard * np.float32(self.spread) + self.centre


def _distance(got: Tensor, wanted: Tensor) -> Tensor:
    return torch.nn.functional.mse_loss(got, wanted, reduction="sum") / len(got)
