"""What every section of params.yaml is made of."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

HOSTED = r"^openai:\S+$"
Fidelity = Literal["exact", "loose"]
RESOURCE = "resource"
"""Marks a setting that trades memory for time and leaves results alone. dvc.yaml omits those."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
