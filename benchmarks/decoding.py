"""`reelseek index --no-embed` against the reference recipe, and on a video ten times as long.

At the default size the reference needs 13 GB of memory.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from harness import film, looped, measure, panned, photograph, print_hardware, verdict

# TimeSearch-R's recipe: every grid frame at full size at once, one resize, one raw tensor.
REFERENCE = """
import sys, decord, torch
from torchvision.transforms import InterpolationMode, functional

reader = decord.VideoReader(sys.argv[1])
count = min(int(len(reader) / reader.get_avg_fps() * 2), 2048) // 2 * 2
indices = torch.linspace(0, len(reader) - 1, count).round().long().tolist()
frames = torch.from_numpy(reader.get_batch(indices).asnumpy()).permute(0, 3, 1, 2)
frames = functional.resize(frames, [336, 588], InterpolationMode.BICUBIC, antialias=True)
torch.save(frames, "frames.pt")
"""


def footage():
    photos = [photograph(name) for name in ("coffee", "chelsea")]
    pictures = (panned(photo, (1280, 720), step / 150) for photo in photos for step in range(150))
    return film("pans-720p", pictures, fps=30)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=300, help="length of the shorter video")
    parser.add_argument("--no-long", action="store_true", help="skip the longer video")
    parser.add_argument("--video", type=Path, help="a 720p MP4 to loop instead of the test footage")
    args = parser.parse_args()
    print_hardware()
    source, index = args.video or footage(), [Path(sys.executable).with_name("reelseek"), "index"]
    with tempfile.TemporaryDirectory() as folder:
        short = looped(source, args.seconds, folder)
        print(f"{args.seconds} s at {short.stat().st_size * 8e-6 / args.seconds:.1f} Mbit/s")
        theirs = measure("reference", [sys.executable, "-c", REFERENCE, short])
        ours = measure("reelseek", [*index, "--no-embed", short])
        verdict("Speed-up", theirs["wall"] / ours["wall"], at_least=3)
        print(f"Speed-up in CPU time: {theirs['cpu'] / ours['cpu']:.3f}")
        verdict("Share of the reference's disk", ours["disk"] / theirs["disk"], at_most=1 / 8)
        verdict("Peak memory, MB", ours["peak"], at_most=500)
        if not args.no_long:
            path = looped(source, args.seconds * 10, folder)
            long = measure("reelseek, ten times as long", [*index, "--no-embed", path])
            verdict("Growth in time", long["wall"] / ours["wall"], at_most=11)
            verdict("Growth in peak memory", long["peak"] / ours["peak"], at_most=1.2)


if __name__ == "__main__":
    main()
