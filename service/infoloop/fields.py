"""The types from which requests are built: strict, finite and bounded."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

# Squares of values, and sums of millions of them, must stay finite.
MAX_MAGNITUDE = 1e100

Number = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[int, Field(strict=True, le=2**53)]
# MATLAB and LabVIEW write whole numbers as 5.0 or 1.0E+6. This goes after a count's bounds, or the schema loses them.
WHOLE = BeforeValidator(lambda n: int(n) if isinstance(n, float) and n.is_integer() else n)
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]


class Strict(BaseModel):
    """Immutable, and closed to unknown fields so that a misspelt limit is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)
