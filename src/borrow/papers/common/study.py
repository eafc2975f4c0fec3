"""Finding a study by name, and running it."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, Literal, get_args, get_origin

from borrow._utils.execution import (
    Executor,
    Progress,
    blas_threads,
    local_executor,
    no_progress,
    thread_count,
)
from borrow._utils.files import PathLike, scratch_folder
from borrow.data.dataset import Dataset, require_dataset
from borrow.errors import SettingError, check_choice, check_seed, choices
from borrow.models.base import Device, SettingsT
from borrow.papers.common.findings import Findings
from borrow.papers.common.lab import Bench, Lab, Protocol, digest_of
from borrow.papers.common.results import Reproduction

Size = Literal["quick", "reduced", "full"]

_STUDIES = ("crcrcf", "nccf", "svae", "dml-a", "acn")


@dataclass(frozen=True)
class Study(Generic[SettingsT]):
    title: str
    citation: str
    plans: Mapping[Size, SettingsT]
    """The grids and repeats of each size. A user may change any field."""
    run: Callable[[Lab, SettingsT], Findings]

    def plan(self, size: Size, changes: Mapping[str, object]) -> SettingsT:
        """The plan of a size with some fields changed. Text for a list has commas between its values."""
        usual = self.plans[check_choice("size", size, get_args(Size))]
        lists = {
            name for name, field in type(usual).model_fields.items() if get_origin(field.annotation) is tuple
        }
        values = {
            name: [part.strip() for part in value.split(",") if part.strip()]
            if name in lists and isinstance(value, str)
            else value
            for name, value in changes.items()
        }
        return usual.parse("the study", usual.model_dump() | values)


def study_names() -> list[str]:
    return list(_STUDIES)


def study_named(name: str) -> Study[Any]:
    if name not in _STUDIES:
        raise SettingError(f"there is no study {name!r}; {choices(name, _STUDIES)}")
    study: Study[Any] = import_module(f"borrow.papers.{name.replace('-', '_')}.study").STUDY
    return study


def reproduce(
    name: str,
    data: Dataset,
    *,
    out: PathLike | None = None,
    size: Size = "reduced",
    paper_protocol: bool = False,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: Device = "auto",
    executor: Executor | None = None,
    progress: Progress = no_progress,
) -> Reproduction:
    """Run a paper's study on a data set.

    Args:
        name: The study, such as `nccf`.
        data: What the study's page in the docs asks for.
        out: A folder for the finished runs, the tables and the report. Given the same one again, a study
            resumes. By default nothing is kept.
        size: `quick` to try it, `reduced`, or `full` for the paper's whole grid.
        paper_protocol: Also follow the paper's own protocol, leaks included, and show the two side by side.
        settings: Changes to the plan of that size.
        seed: Decides every split and every other random draw.
        threads: By default, the cores that this process may use.
        device: Where a neural model trains.
        executor: What makes the runs, in place of this machine's threads.
        progress: Called with a step's name, the runs done and the total.
    """
    study = study_named(name)
    plan = study.plan(size, settings or {})
    require_dataset(data, "reproduce")
    check_choice("device", device, get_args(Device))
    check_seed(seed)
    threads = thread_count(threads)
    protocols: tuple[Protocol, ...] = ("leak-free", "paper") if paper_protocol else ("leak-free",)
    with blas_threads(1), ExitStack() as stack:
        runs = Path(out or stack.enter_context(scratch_folder()), "runs").absolute()
        bench = Bench(data.signals, digest_of(data.signals), runs, seed, device)
        executor = executor or stack.enter_context(local_executor(threads))
        findings = study.run(Lab(bench, protocols, executor, progress), plan)
    changed = ", ".join(f"{key}={value}" for key, value in (settings or {}).items())
    summary = (
        f"{repr(data).splitlines()[0]}, with {len(data.signals.target):,} target rows and the "
        f"digest {bench.digest[:12]}. Size {size}{f' ({changed})' if changed else ''}, seed {seed}."
    )
    result = Reproduction(study.title, study.citation, summary, plan.model_dump(mode="json"), findings)
    if out is not None:
        result.to_csv(Path(out, "tables"))
        result.to_html(Path(out, "report.html"))
    return result
