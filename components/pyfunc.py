"""What `mlflow.pyfunc.load_model` and `mlflow models serve` get for a registered model."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from reelseek.components.config.settings import Settings
from reelseek.components.inference.interface import ROW_KEYS, VideoAgent
from reelseek.components.inference.loading import load_agent, settings_for
from reelseek.components.tracking.signature import EXAMPLE, example_video


class _Model:
    def __init__(self, folder: str) -> None:
        self._example = str(example_video(Path(folder)))
        self._agent = VideoAgent(load_agent(folder, settings_for(folder, Settings())), folder)

    def predict(self, model_input: Any, params: Any = None) -> list[dict[str, Any]]:
        """One answer for each row, as `reelseek ask --json` prints it."""
        one_row = isinstance(model_input, dict) and isinstance(model_input.get("video"), str)
        table = pd.DataFrame([model_input] if one_row else model_input)
        answers = self._agent.ask_many(map(self._arguments, table.to_dict("records")))
        return list(map(asdict, answers))

    def _arguments(self, row: dict[str, Any]) -> dict[str, Any]:
        """A row as `ask`'s arguments, without its other columns or its empty cells."""
        given = {key: row[key] for key in ROW_KEYS if key in row}
        if pd.api.types.is_list_like(given.get("options")):
            given["options"] = list(given["options"])
        if given.get("video") == EXAMPLE["video"]:
            given["video"] = self._example
        return {
            k: v for k, v in given.items() if isinstance(v, list) or (not pd.isna(v) and v != "")
        }


def _load_pyfunc(folder: str) -> _Model:
    return _Model(folder)
