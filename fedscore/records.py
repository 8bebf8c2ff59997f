"""Checked, immutable records: what fedscore's files and messages are made of."""

import difflib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from fedscore.errors import InputError


class Record(BaseModel):
    """A frozen record that refuses a key it does not know, and suggests the nearest."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and (others := given.keys() - cls.__pydantic_fields__.keys()):
            known = [field.serialization_alias or name for name, field in cls.model_fields.items()]
            if unknown := sorted(others.difference(known)):
                raise ValueError("; ".join(f"unknown key {key!r}{suggestion(key, known)}" for key in unknown))
        return given

    def to_json(self) -> str:
        """The record as a file holds it: indented, and without what is absent."""
        return self.model_dump_json(indent=1, exclude_none=True) + "\n"


def stored_as(key: str, default: Any = ...) -> Any:
    """Declare a record's field whose key in stored files is not its name."""
    return Field(default, validation_alias=key, serialization_alias=key)


def suggestion(word: str, known: list[str]) -> str:
    """The end of a message that offers the known word nearest to a wrong one, if any is near."""
    nearest = difflib.get_close_matches(str(word), known, n=1)
    return f" (did you mean {nearest[0]!r}?)" if nearest else ""


@contextmanager
def explained(source: object) -> Iterator[None]:
    """Turn a failure to read or check `source` into one error that lists each fault with its place."""
    try:
        yield
    except ValidationError as error:
        faults = (
            ": ".join(filter(None, (str(source), ".".join(map(str, fault["loc"])), fault["msg"])))
            for fault in error.errors()
        )
        raise InputError("\n".join(faults).replace("Value error, ", "")) from None
    except OSError as error:
        raise InputError(f"{source}: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"{source}: there is not enough memory to read it") from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None
