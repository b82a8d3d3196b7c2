"""The base of every group of settings that users write or that files store."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationError

from tracking.errors import InputError
from tracking.tank import Tank

Area = Annotated[Tank, PlainValidator(Tank.parse), PlainSerializer(str)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Any, source: str) -> Self:
        """Validate `values`; an error names `source` and each key at fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"{source}: " + "; ".join(map(_describe, error.errors()[:5]))) from None


def _describe(fault: Any) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        return f"{key} is not a setting; check its spelling and indentation"
    text = fault["msg"].removeprefix("Value error, ")
    if fault["type"] != "value_error" and isinstance(fault["input"], str | int | float):
        text += f", found {fault['input']!r}"
    return f"{key}: {text}" if key else text
