"""What `mlflow.pyfunc.load_model` gets for a registered model."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.inference.asking import answer_of, question_about, run_one
from reelseek.components.inference.loading import load_agent, settings_for


class _Agent:
    def __init__(self, folder: str) -> None:
        self._searcher = load_agent(folder, settings_for(folder, Settings()))

    def predict(self, model_input: Any, params: Any = None) -> list[dict[str, Any]]:
        """Takes rows of `video`, `question` and optionally `options` and `subtitles`."""
        one_row = isinstance(model_input, dict) and isinstance(model_input.get("video"), str)
        table = pd.DataFrame([model_input] if one_row else model_input)
        if not {"video", "question"} <= set(table.columns):
            raise ReelseekError("Each row needs a `video` and a `question`.")
        answers = []
        for row in table.to_dict("records"):
            options = row["options"] if pd.api.types.is_list_like(row.get("options")) else ()
            subtitles = row["subtitles"] if isinstance(row.get("subtitles"), str) else None
            sample = question_about(row["video"], row["question"], list(options), subtitles or None)
            answers.append(asdict(answer_of(run_one(self._searcher, sample))))
        return answers


def _load_pyfunc(folder: str) -> _Agent:
    return _Agent(folder)
