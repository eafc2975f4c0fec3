"""The list rules. Each is declared once, with `@rule`, in any module of this package.

`borrow.Rules`, the command's options and the HTTP schema are derived from the declarations. `--help` reads
them, so no module here may import NumPy or Polars at its top.
"""

from importlib import import_module
from pkgutil import iter_modules

from borrow.rules.base import DECLARED

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

RULES = {name: DECLARED[name] for name in sorted(DECLARED, key=lambda name: (name != "k", name))}
