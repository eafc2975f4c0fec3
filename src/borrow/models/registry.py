"""Every model by name. A line here gives a model the command line, saving and the contract tests."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from borrow.errors import SettingError, choices

if TYPE_CHECKING:
    from borrow.models.base import Model

# Imported on first use, so that no model's libraries slow down another's start.
_MODELS = {
    "auto": "auto.model:Auto",
    "popular": "classic.floors:Popular",
    "trending": "classic.floors:Trending",
    "repeat": "classic.floors:Repeat",
    "touched": "classic.floors:Touched",
    "biases": "classic.biases:Biases",
    "ease": "classic.ease:Ease",
    "ccf": "classic.ccf:Ccf",
    "nccf": "classic.nccf:Nccf",
    "csvd": "classic.csvd:Csvd",
    "tmf": "classic.tmf:Tmf",
    "dlscf": "classic.dlscf:Dlscf",
    "ekt": "classic.ekt:Ekt",
    "gcmc": "neural.gcmc:Gcmc",
    "crcrcf": "neural.crcrcf:Crcrcf",
    "bpr": "classic.bpr:Bpr",
    "logistic-mf": "classic.logistic_mf:LogisticMf",
    "rotor": "classic.rotor:Rotor",
    "multvae": "neural.multvae:MultVae",
    "svae": "neural.svae:Svae",
    "dml": "neural.dml:Dml",
    "dml-a": "neural.dml:DmlA",
    "cmf": "classic.cmf:Cmf",
    "emcdr": "neural.emcdr:Emcdr",
    "rdfm": "neural.rdfm:Rdfm",
    "anr": "neural.anr:Anr",
    "catn": "neural.catn:Catn",
    "acn": "neural.acn:Acn",
}


def model_names() -> list[str]:
    return list(_MODELS)


def model_type(name: str) -> "type[Model[Any, Any]]":
    if name not in _MODELS:
        raise SettingError(f"there is no model {name!r}; {choices(name, _MODELS, most=len(_MODELS))}")
    module, _, attribute = _MODELS[name].partition(":")
    found: type[Model[Any, Any]] = getattr(import_module(f"borrow.models.{module}"), attribute)
    return found
