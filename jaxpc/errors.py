"""Errors that commands show without a traceback."""

from pydantic import ValidationError


class UserError(ValueError):
    """Something the user can put right. The message names the file or field, the cause and the fix."""


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error)  # as XLA puts it


def explain(error: ValidationError) -> str:
    """What is wrong with a config, in one line."""
    problems = []
    for each in error.errors():
        message = "no such field" if each["type"] == "unexpected_keyword_argument" else each["msg"]
        place = ".".join([error.title, *map(str, each["loc"])])
        problems.append(f"{place}: {message.removeprefix('Value error, ')}")
    return "; ".join(problems)
