"""What the sections of a pipeline file share."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


def listed(value: object) -> object:
    """One item may stand without its brackets."""
    return [value] if isinstance(value, str) else value
