"""Indexes and searches hours from a fixed camera, in which a cat shows for two seconds.

The picture has sensor noise and a ticking clock, and a ball rolls through it for 10 s in every
5 minutes (see --help). The encoder is converted beforehand, so that its memory hides no growth.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from harness import film, joined, measure, photograph, print_hardware, verdict
from PIL import ImageDraw, ImageFont

PIECE_S, CAT_S = 10, (4.2, 6.2)
SEARCH = """
import sys, reelseek
video, start_s, end_s = sys.argv[1], *map(float, sys.argv[2:])
best = max(reelseek.search(video, "a cat"), key=lambda frame: frame.score)
found = "found" if start_s <= best.time_s < end_s else "MISSED"
print(f"  cat at {start_s:.1f} s; best frame {best.time_s:.1f} s, score {best.score:.3f}: {found}")
times_s = [frame.time_s for frame in reelseek.search(video, "a cat", start_s - 1, start_s + 3)]
print("  a 4 s window:", *times_s)
handle = reelseek.open_video(video)
embeddings = handle.library.embeddings(handle.id)
print(f"  embedded {len(embeddings.vectors):,} of {len(embeddings.rows):,} grid frames")
"""


def piece(kind, height, fps, clock):
    width = height * 16 // 9
    scene, font = photograph("coffee").resize((width, height)), ImageFont.load_default(height // 24)
    cat = photograph("chelsea").resize((width // 4, height * 3 // 10))

    def picture(time_s):
        shot = scene.copy()
        draw = ImageDraw.Draw(shot)
        if clock:
            draw.text((height // 40,) * 2, f"CAM 1  12:00:0{int(time_s)}", "white", font)
        if kind == "ball":
            draw.circle((time_s / PIECE_S * width, height * 0.8), height // 10, "green")
        if kind == "cat" and CAT_S[0] <= time_s < CAT_S[1]:
            shot.paste(cat, (width * 2 // 3, height // 6))
        return shot

    pictures = (picture(step / fps) for step in range(PIECE_S * fps))
    return film(f"camera-{kind}-{height}p{fps}-{clock}", pictures, fps)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--height", type=int, default=720)
    parser.add_argument("--fps", type=int, default=15)
    parser.add_argument("--ball-minutes", type=int, default=5, help="time between two balls")
    parser.add_argument("--no-clock", action="store_true")
    args = parser.parse_args()
    print_hardware()
    look, period = (args.height, args.fps, not args.no_clock), args.ball_minutes * 60 // PIECE_S
    still, ball, cat = (piece(kind, *look) for kind in ("still", "ball", "cat"))
    with tempfile.TemporaryDirectory() as folder:
        towers, results = Path(folder, "encoders"), []
        convert = "import reelseek, shutil, sys; reelseek.search(sys.argv[1], 'a')"
        keep = "; shutil.copytree('encoders', sys.argv[2])"
        measure("converting", [sys.executable, "-c", convert + keep, still, towers])
        for hours in args.hours:
            count = round(hours * 3600 / PIECE_S)
            pieces = [ball if number % period == period // 2 else still for number in range(count)]
            pieces[place := count * 77 // 100] = cat
            video = joined(pieces, Path(folder, "camera.mp4"))
            print(f"{hours:g} h at {args.height}p{args.fps}", flush=True)
            span_s = [str(place * PIECE_S + time_s) for time_s in CAT_S]
            results.append(
                measure(
                    "indexing and searching",
                    [sys.executable, "-c", SEARCH, video, *span_s],
                    lambda cache: shutil.copytree(towers, cache / "encoders"),
                )
            )
    first, last, ratio = results[0], results[-1], args.hours[-1] / args.hours[0]
    verdict("Processor minutes for an hour", first["cpu"] / 60 / args.hours[0], at_most=10)
    if ratio > 1:
        verdict("Growth in processor time", last["cpu"] / first["cpu"], at_most=ratio)
        verdict("Growth in peak memory", last["peak"] / first["peak"], at_most=1.2)


if __name__ == "__main__":
    main()
