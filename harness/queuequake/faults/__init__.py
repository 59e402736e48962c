"""The faults, one to a file. Importing this package registers them all."""

import importlib
import pkgutil

from queuequake.trial.nemesis.fault import FAULT_TYPES

__all__ = ["FAULT_TYPES"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
