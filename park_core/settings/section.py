"""The base class of all sections, and the field types that they share."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from park_core.settings.validation import validate_slot_reference

Namespace = Annotated[str, Field(pattern=r"^(/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*)?$")]
RosName = Annotated[str, Field(pattern=r"^[A-Za-z]\w*$")]
SlotReference = Annotated[str, AfterValidator(validate_slot_reference)]


class Section(BaseModel):
    """An immutable group of parameters, which rejects unknown names and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
