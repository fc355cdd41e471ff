"""Makes one name of those that differ from host to host only by an instance's number or a pid."""

import re
from collections.abc import Callable, Collection
from functools import cache

from stallscope.common.errors import UsageError

DEFAULT_FOLD = "[0-9]+"

Fold = Callable[[str], str]


def folder(pattern: str = DEFAULT_FOLD) -> Fold:
    """What the pattern matches in a name becomes `#`. An empty match changes nothing."""
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise UsageError(
            f"--fold {pattern!r} is not a regular expression: {error}",
            "Give the part of a name to ignore, as in '[0-9]+$', or '' to ignore nothing",
        ) from error
    return cache(lambda name: compiled.sub(lambda found: "#" if found[0] else "", name))


def shown_name(folded: str, names: Collection[str]) -> str:
    """A name that stands alone is shown as it is."""
    return next(iter(names)) if len(names) == 1 else folded
