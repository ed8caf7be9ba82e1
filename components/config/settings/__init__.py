"""The schema of params.yaml, with a module for each job. Defaults are the `cpu` profile.

Each description is a row of docs/reference/settings.md. A change that an existing params.yaml
would not follow needs a step in `reelseek.tasks.upgrade`.
"""

# Every section is imported from here, whichever module declares it.
# ruff: noqa: F401
# mypy: implicit-reexport

from typing import Literal

from pydantic import Field

from reelseek.components.config.settings.agent import Find, MethodConfig, Model, Untrained
from reelseek.components.config.settings.compute import Api, Compute
from reelseek.components.config.settings.data import (
    Annotations,
    Data,
    Format,
    Generate,
    SampleSet,
    Source,
)
from reelseek.components.config.settings.evaluation import (
    Evaluation,
    EvaluationSet,
    Judge,
    Promotion,
    Reevaluation,
    Tracking,
)
from reelseek.components.config.settings.section import RESOURCE, Fidelity, Section
from reelseek.components.config.settings.training import (
    Baseline,
    Filter,
    FineTuning,
    Rft,
    Rl,
    Sft,
    Specs,
)
from reelseek.components.config.settings.video import (
    EXHAUSTIVE_SEARCH,
    PUBLISHED_CAP,
    PUBLISHED_ENCODER,
    Captions,
    Encoder,
    Search,
    Speech,
    Video,
)

WORKSPACE_FORMAT = 2


class Settings(Section):
    format: Literal[2] = Field(default=2, description="Version of the workspace's layout.")
    seed: int = Field(
        default=0, ge=0, lt=2**32, description="Seeds training. `data.seed` seeds the data."
    )
    data: Data = Data()
    generate: Generate = Generate()
    video: Video = Video()
    encoder: Encoder = Encoder()
    search: Search = Search()
    speech: Speech = Speech()
    captions: Captions = Captions()
    model: Model = Model()
    method: MethodConfig = MethodConfig()
    untrained: Untrained = Untrained()
    find: Find = Find()
    filter: Filter = Filter()
    specs: Specs = Specs()
    baseline: Baseline = Baseline()
    sft: Sft = Sft()
    rl: Rl = Rl()
    rft: Rft = Rft()
    evaluation: Evaluation = Evaluation()
    judge: Judge = Judge()
    api: Api = Api()
    compute: Compute = Compute()
    promotion: Promotion = Promotion()
    reevaluation: Reevaluation = Reevaluation()
    tracking: Tracking = Tracking()
