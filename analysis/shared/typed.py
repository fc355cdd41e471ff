"""A report's options from text, for callers that have no command line."""

from collections.abc import Sequence
from functools import cache
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from stallscope.common.errors import UsageError
from stallscope.common.options import Parameter

_adapter = cache(TypeAdapter)


def parsed(parameter: Parameter, words: Sequence[str]) -> Any:
    """As the command reads them."""
    kind = get_args(parameter.type)[0] if parameter.repeatable else parameter.type
    parse = parameter.option.parse or _adapter(kind).validate_python
    try:
        return list(map(parse, words)) if parameter.repeatable else parse(words[0])
    except (ValidationError, UsageError) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
        raise UsageError(f"Invalid value for {parameter.flag!r}: {cause}") from error
