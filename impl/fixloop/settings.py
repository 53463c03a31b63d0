"""The base of all validated settings: frozen, strict about keys, and terse about errors."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from fixloop.errors import InputError, unknown


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _suggest_for_unknown_keys(cls, given: Any) -> Any:
        if (
            isinstance(given, dict)
            and not given.keys() <= (known := cls.__pydantic_fields__).keys()
        ):
            raise InputError(unknown("key", next(key for key in given if key not in known), known))
        return given

    @classmethod
    def parse(cls, given: Any, where: str = "") -> Self:
        """Validate `given`, or raise an InputError that names `where` and the first bad key."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ")
            if first["type"] not in ("value_error", "missing"):
                cause = f"{cause[0].lower()}{cause[1:]}, not {first['input']!r:.60}"
            key = ".".join(map(str, first["loc"]))
            raise InputError(": ".join(filter(None, (where, key, cause)))) from None
