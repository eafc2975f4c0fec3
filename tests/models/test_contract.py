"""Every registered model meets the contract in `borrow.testing`."""

from borrow.models.registry import model_names
from borrow.testing import contract

QUICK = {
    **{name: {"epochs": 5} for name in ["bpr", "logistic-mf", "rotor", "multvae", "svae"]},
    **{name: {"epochs": 3} for name in ["dml", "dml-a"]},
    "gcmc": {"epochs": 20},
    "crcrcf": dict.fromkeys(["epochs", "thumbs_epochs", "restricted_epochs", "map_epochs"], 20),
    **{name: {"rounds": 5} for name in ["csvd", "tmf", "dlscf", "ekt"]},
    "cmf": {"rank": 4, "rounds": 3},
    "emcdr": {"rank": 4, "rounds": 3, "mapping_epochs": 5},
    "rdfm": {"rank": 4, "rounds": 3, "mapping_epochs": 5, "fusion_width": 8},
}

globals().update({f"Test_{name}": contract(name, **QUICK.get(name, {})) for name in model_names()})
