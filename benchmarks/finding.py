"""How many events `reelseek find` gets, untrained, in recordings joined from real clips.

    python benchmarks/finding.py DATA [falls] [validation] [test] [--model REF] [--set KEY=VALUE]

DATA is the folder that REELSEEK_TEST_DATA names. `falls` joins its room clips with other footage,
and takes the falls' times from footage/events.csv. `validation` and `test` are footage.py's
recordings, with the model-labelled events of find_events.csv, on which the scan was tuned. With
--held-out they are those of find_held_out.csv. A row without a clip is an event that never happens.
Verdicts are cached, so only the first run is slow.
"""

import argparse
import csv
import json
import random
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from footage import join
from harness import WORK

FALL = "a person falls"
OTHERS = "classroom worker-zone store-aisle people face-demographics-walking person-bicycle-car"
THRESHOLDS = (0.4, 0.5, 0.6, 0.7, 0.8)


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def recording(name, data):
    """The joined video, and when each clip starts and ends in it."""
    if name == "falls":
        clips = [f"footage/{row['video']}" for row in table(data / "footage/events.csv")]
        clips += [f"footage/{other}.mp4" for other in OTHERS.split()]
        random.Random(0).shuffle(clips)
    else:
        rows = table(Path(__file__).with_name("footage_questions.csv"))
        clips = [row["clip"] for row in rows if row["split"] == name]
    video, times = WORK / f"{name}.mp4", WORK / f"{name}.json"
    if not times.exists():
        times.write_text(json.dumps(join(clips, data, video)))
    return video, json.loads(times.read_text())


def labels(name, data, clips, file):
    """Each event's spans in the joined video."""
    if name == "falls":
        rows = table(data / "footage/events.csv")
        rows = [(FALL, f"footage/{r['video']}", r["start"], r["end"]) for r in rows if r["event"]]
    else:
        rows = table(Path(__file__).with_name(file))
        rows = [list(row.values())[1:] for row in rows if row["recording"] == name]
    spans = defaultdict(list)
    for event, clip, *times in rows:
        spans[event] += [tuple(clips[clip][0] + float(time) for time in times)] if clip else []
    return spans


def overlap(one, other):
    shared = min(one[1], other[1]) - max(one[0], other[0])
    return max(shared, 0) / (max(one[1], other[1]) - min(one[0], other[0]))


def outcomes(true, finding):
    """Each true span that was caught with its IoU, one to one, and the spans that are left."""
    spans, caught = [(each.start_s, each.end_s) for each in finding.events], {}
    for iou, label, span in sorted((overlap(t, s), t, s) for t in true for s in spans)[::-1]:
        if iou and label not in caught and span in spans:
            caught[label] = iou
            spans.remove(span)
    return caught, spans


def room_at(span, clips):
    """Rooms 2 and 3 are one room, and all other footage counts as one more."""
    clip = max(clips, key=lambda name: overlap(span, clips[name]))
    room = Path(clip).name.partition("-")[0]
    return {"room2": "room2+3", "room3": "room2+3"}.get(
        room, room if room.startswith("room") else "other"
    )


def held_out_rooms(find, true, clips):
    """Scores each room at the threshold that makes the fewest mistakes everywhere else."""
    hits, alarms = {}, {}
    for threshold in THRESHOLDS:
        caught, false = outcomes(true, find(threshold))
        hits[threshold] = Counter(room_at(span, clips) for span in caught)
        alarms[threshold] = Counter(room_at(span, clips) for span in false)
        print(f"  at {threshold}: {len(caught)} falls, {len(false)} false alarms")
    for room in sorted({room_at(span, clips) for span in clips.values()}):
        gain = {
            t: hits[t].total() - hits[t][room] - alarms[t].total() + alarms[t][room]
            for t in THRESHOLDS
        }
        tied = [t for t in THRESHOLDS if gain[t] == max(gain.values())]
        chosen, falls = tied[len(tied) // 2], sum(room_at(span, clips) == room for span in true)
        print(
            f"  {room}, at {chosen} from the other rooms: {hits[chosen][room]} of {falls} falls, "
            f"{alarms[chosen][room]} false alarms"
        )


def measure(loaded, name, data, file):
    from reelseek.components.inference.finding import find_events

    video, clips = recording(name, data)
    for event, true in labels(name, data, clips, file).items():
        finding = find_events(loaded, video, event)
        caught, false = outcomes(true, finding)
        print(
            f"{name}, {event}: {len(caught)} of {len(true)} "
            f"({sum(iou >= 0.3 for iou in caught.values())} at IoU 0.3), "
            f"{len(false)} false alarms, {finding.checked_frames} frames checked"
        )
    if name == "falls":

        def find(threshold):
            section = loaded.settings.find.model_copy(update={"threshold": threshold})
            settings = loaded.settings.model_copy(update={"find": section})
            return find_events(replace(loaded, settings=settings), video, FALL)

        held_out_rooms(find, true, clips)


if __name__ == "__main__":
    from reelseek.components.inference.finding import load_finder

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("recordings", nargs="*", default=["falls", "validation", "test"])
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--model")
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    finder = load_finder(args.model, args.set)
    for each in args.recordings:
        measure(finder, each, args.data, f"find_{'held_out' if args.held_out else 'events'}.csv")
