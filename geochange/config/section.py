"""What every group of pipeline keys has in common."""

from collections.abc import Mapping
from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    model_validator,
)


class Section(BaseModel):
    """A frozen group of keys, in which an empty key means its default."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def spell_out(cls, value: Any) -> Any:
        """The keys that a shorthand for this section stands for. Any other value comes back as it is."""
        return value

    @classmethod
    def _complete(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """The keys, with those that they imply."""
        return keys

    @model_validator(mode="before")
    @classmethod
    def _read(cls, value: Any) -> Any:
        value = cls.spell_out(value)
        return cls._complete(without_empty(value)) if isinstance(value, Mapping) else value


def without_empty(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}
