"""Options are declared once, as frozen models. Flags, job files and help come from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from corpusmill.schemas.errors import UsageError, suggest


@dataclass(frozen=True)
class Flag:
    """Annotates a field: its placeholder in help, and whether its value holds a path.

    A path in a job file is relative to that file. It may follow `NAME=` or `fastbpe:`.
    """

    metavar: str
    path: bool = False


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Column = Annotated[str, Flag("COLUMN")]
File = Annotated[str, Flag("FILE", path=True)]
# A flag that may be given several times; in a job file, one string or a list.
Repeated = Annotated[tuple[str, ...], BeforeValidator(listed)]


class Options(BaseModel):
    """Checks that need no I/O. A validator raises UsageError or ValueError."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True
    )

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            raise explain(error, list(cls.model_fields)) from None


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def explain(error: ValidationError, known: list[str]) -> UsageError:
    problems = error.errors()
    first = next((each for each in problems if each["type"] == "extra_forbidden"), problems[0])
    message = first["msg"].removeprefix("Value error, ")
    if not first["loc"]:
        return UsageError(message)
    name = str(first["loc"][0])
    if first["type"] == "extra_forbidden":
        return UsageError(f"there is no option {name!r}", suggest(name, known).strip())
    if first["type"] == "missing":
        return UsageError(f"{flag(name)} is needed", "Add it; --help says what it takes.")
    return UsageError(f"{flag(name)} cannot be {first['input']!r}", f"{message.rstrip('.')}.")


def flag_of(field: FieldInfo) -> Flag | None:
    """Pydantic keeps a field's own annotations, and leaves those within `X | None` in place."""
    inner = (getattr(each, "__metadata__", ()) for each in get_args(field.annotation))
    marks = [*field.metadata, *chain.from_iterable(inner)]
    return next((each for each in marks if isinstance(each, Flag)), None)


def path_options(model: type[Options]) -> list[str]:
    flags = {name: flag_of(field) for name, field in model.model_fields.items()}
    return [name for name, found in flags.items() if found and found.path]
