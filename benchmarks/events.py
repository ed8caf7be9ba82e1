"""Runs the pipeline from a table of falls, with two of the four rooms held out.

    python benchmarks/events.py DATA WORKSPACE

DATA is the folder that REELSEEK_TEST_DATA names. Its clips last a few seconds, so each is set at a
random time into a recording that otherwise holds the clip's first frame. To score untrained
`find` on the same questions, run this outside the workspace:

    reelseek eval WORKSPACE/outputs/index/test.jsonl --out find
"""

import csv
import random
import subprocess
import sys
from pathlib import Path

from reelseek.components.synthetic import montage

FPS, SIZE, LENGTH_S = 5, (480, 360), 30
HELD_OUT = ("room1", "room4")  # room2 and room3 look like one room, so they stay together.
PLACEMENTS = {("train", True): 3, ("train", False): 2, ("test", True): 1, ("test", False): 1}
"""Recordings made of each clip, by its split and by whether it has a fall."""
SETTINGS = (
    "data.sources=[{format: events, path: data/events.csv}]",
    *("method.max_searches=1", "baseline.train=false", "sft.rehearsal=0"),
    *("sft.direct_answers=false", "sft.min_steps=80", "rl.steps=1"),
)


def write_recordings(clips: Path, out: Path) -> None:
    with (clips / "events.csv").open(encoding="utf-8") as file:
        table = list(csv.DictReader(file))
    rng, rows = random.Random(0), []
    for row in table:
        split = "test" if row["group"] in HELD_OUT else "train"
        pictures = list(montage.footage(clips / row["video"], 0, FPS, SIZE))
        spare = LENGTH_S * FPS - len(pictures)
        for number in range(PLACEMENTS[split, bool(row["event"])]):
            name, before = f"{Path(row['video']).stem}-{number}.mp4", rng.randint(0, spare)
            still = pictures[:1]
            montage.write_video(
                out / name, still * before + pictures + still * (spare - before), FPS
            )
            times = {k: row[k] and round(before / FPS + float(row[k]), 1) for k in ("start", "end")}
            rows.append(row | times | {"video": name, "split": split})
    with (out / "events.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    data, workspace = (Path(argument).absolute() for argument in sys.argv[1:])
    subprocess.run(["reelseek", "init", str(workspace), "--profile", "footage"], check=True)
    write_recordings(data / "footage", workspace / "data")
    changes = [word for setting in SETTINGS for word in ("--set", setting)]
    subprocess.run(["reelseek", "run", *changes], cwd=workspace, check=True)
