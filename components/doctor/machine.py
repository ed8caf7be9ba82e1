"""Checks of the device and of native libraries. Each imports its own, and so fails alone."""

import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.devices import gpu_problem, has_gpu

_RELATIVE_ERROR = {torch.float32: 1e-3, torch.bfloat16: 0.03}
_NVIDIA_DRIVER = Path("/dev/nvidiactl")


def picture(number: int) -> Image.Image:
    """Blocks of random colours, which are the same for the same number."""
    blocks = np.random.default_rng(number).integers(0, 256, (3, 4, 3), dtype=np.uint8)
    return Image.fromarray(blocks).resize((128, 96), Image.Resampling.NEAREST)


def device(settings: Settings, folder: Path) -> str:
    if problem := gpu_problem():
        raise ReelseekError(problem)
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if has_gpu():
        card = torch.cuda.get_device_properties(0)
        found = f"{card.name}, {card.total_memory / 1e9:.0f} GB"
    elif _NVIDIA_DRIVER.exists() and not hidden:
        raise ReelseekError(
            f"This machine has NVIDIA's driver, but torch {torch.__version__} sees no GPU. Install "
            "a build of torch for a CUDA version no newer than the one that `nvidia-smi` shows."
        )
    else:
        found = f"CPU, {os.cpu_count()} cores"
    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers"))
    return f"{found}; Python {platform.python_version()}, {packages}"


def precision(settings: Settings, folder: Path) -> str:
    """Attention and a matrix product, against the same in float64 on the CPU."""
    from reelseek.components.models.vlm import dtype_of

    def compute(parts: torch.Tensor) -> torch.Tensor:
        query, key, value = parts
        mixed = torch.nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        product: torch.Tensor = mixed @ query.mT
        return product.cpu().double()

    dtype, name = dtype_of(settings.compute), "cuda" if has_gpu() else "cpu"
    label, remedy = str(dtype).removeprefix("torch."), "Set compute.precision to float32."
    if has_gpu() and dtype == torch.bfloat16 and not torch.cuda.is_bf16_supported(False):
        raise ReelseekError(f"This GPU only emulates bfloat16, which is slow. {remedy}")
    parts = torch.randn(3, 1, 4, 128, 64, generator=torch.Generator().manual_seed(0))
    exact = compute(parts.double())
    error = float((compute(parts.to(name, dtype)) - exact).norm() / exact.norm())
    if not error < _RELATIVE_ERROR[dtype]:
        remedy = "Install another build of torch." if dtype == torch.float32 else remedy
        raise ReelseekError(f"Attention in {label} is off by {error:.1%}. {remedy}")
    return f"{label}, relative error {error:.0e}"


def video(settings: Settings, folder: Path) -> str:
    import av

    from reelseek.components.video.library import VideoLibrary

    with av.open(str(path := folder / "clip.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=1, width=128, height=96)
        for number in range(4):
            container.mux(stream.encode(av.VideoFrame.from_image(picture(number))))
        container.mux(stream.encode())
    library = VideoLibrary(Settings(video={"decoder": settings.video.decoder}))  # type: ignore[arg-type]
    (frame,) = library.open(path).frames_at([2])
    seen = np.asarray(library.image(frame).resize(picture(2).size), float)
    if np.abs(seen - np.asarray(picture(2))).mean() > 20:
        raise ReelseekError(f"{settings.video.decoder} gave the wrong frame. Change video.decoder.")
    return f"{settings.video.decoder} decodes H.264"


def deepspeed(settings: Settings, folder: Path) -> str:
    from reelseek.components.training.ranks import launch, rank_count

    stage = "zero3" if settings.compute.deepspeed == "none" else settings.compute.deepspeed
    compute = settings.compute.model_copy(update={"deepspeed": stage, "processes": None})
    wanted = settings.model_copy(update={"compute": compute}).model_dump_json()
    program = [sys.executable, "-P", "-m", f"{__package__}.trainers", str(folder), wanted]
    found: list[str] = []
    try:
        launch(program, compute, folder / "ranks", lambda entry: found.append(entry["found"]))
    except ReelseekError as error:
        for log in sorted(folder.glob("ranks/*.log")):
            print(log.name, log.read_text("utf-8", "replace"), sep="\n")
        raise RuntimeError(error) from None
    return f"{stage} in {rank_count(compute)} processes, {found[0]}"
