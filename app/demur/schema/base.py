"""What every schema shares."""

from pydantic import BaseModel, ConfigDict

Label = bool | int | float | str
"""A class label, with the JSON type and spelling that it had in the training data."""


class Record(BaseModel):
    """An immutable model that refuses unknown keys and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def label_key(label: Label) -> str:
    """Spell a label as the key of a JSON object."""
    return str(label).lower() if isinstance(label, bool) else str(label)
