"""Every table that batches carry. A module in this package adds its own by defining them."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache

from stallscope.schemas.columns import Table


@cache
def all_tables() -> dict[str, Table]:
    tables = {}
    for found in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{found.name}")
        tables.update({value.name: value for value in vars(module).values() if isinstance(value, Table)})
    return tables
