"""The base of every stored document's model."""

from pydantic import BaseModel, ConfigDict


class Strict(BaseModel):
    """Immutable, with no unknown keys and no coercion. A field's docstring becomes its description in the schema."""

    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
