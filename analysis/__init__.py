"""The reports, one package each: `report.py` declares it, and the package's docstring is its help."""

from __future__ import annotations

import importlib
import os

TYPE_CHECKING = False  # importing typing would slow every command's start
if TYPE_CHECKING:
    from typing import Any

    from stallscope.analysis.shared.report import Report


def report_names() -> list[str]:
    found = (name for folder in __path__ for name in os.listdir(folder) if name != "shared")
    return sorted(name for name in found if name.isidentifier() and not name.startswith("_"))


def help_of(name: str) -> str:
    return importlib.import_module(f"{__name__}.{name}").__doc__ or ""


def load_report(name: str) -> Report[Any]:
    report: Report[Any] = importlib.import_module(f"{__name__}.{name}.report").REPORT
    return report
