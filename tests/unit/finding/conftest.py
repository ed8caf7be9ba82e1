import base64
import io

import numpy as np
import pytest
from PIL import Image

from reelseek.flows.cli import _parser
from tests.commands import CHECKOUT


def is_red(request):
    """The hosted model's part: whether the last picture of a request has red in it."""
    url = [p for p in request["messages"][-1]["content"] if "image_url" in p][-1]["image_url"][
        "url"
    ]
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))), int)
    return "Yes, it does." if (pixels[..., 0] - pixels[..., 1]).max() > 150 else "**No**"


@pytest.fixture
def here(tmp_path, monkeypatch, server):
    """A workspace with the tiny encoder, whose default model is a stand-in that sees red."""
    monkeypatch.setenv("REELSEEK_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dvc.yaml").write_text((CHECKOUT / "dvc.yaml").read_text())
    (tmp_path / "params.yaml").write_text(
        "format: 2\nencoder: {name: tiny}\nuntrained: {model: 'openai:eyes', frames: 2}\n"
        "api: {retries: 0}\n"
    )
    server.script = is_red
    return tmp_path


@pytest.fixture
def command(here, capsys):
    def run(*words):
        args = _parser().parse_args(words)
        assert args.handler(args) == 0
        return capsys.readouterr().out

    return run
