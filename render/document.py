"""A page, before it becomes a file or the web interface's answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stallscope.analysis.shared.result import Question

OVERVIEW = "overview"  # the web interface's page of incidents and trend together


@dataclass(frozen=True)
class Document:
    """Its files are named by their paths in `render`."""

    title: str
    template: str
    context: Mapping[str, Any] = field(default_factory=dict)
    styles: Sequence[str] = ()
    scripts: Sequence[str] = ()
    related: Sequence[tuple[str, Question]] = ()  # where to go from here
    fills_window: bool = False
    span: str | None = None  # the --since that its address must have, for its scripts' state to hold
