"""Word errors, cue times and speed of `transcribe`, beside transformers' plain pipeline.

    python benchmarks/speech.py DATA [--model NAME] [--minutes N] [--repeats N] [--alone]

DATA is /usr/share/pocketsphinx/test/data, from Debian's pocketsphinx-testdata. Its ten transcribed
utterances (LibriVox's and CMU's) are spread evenly over faint hiss, with a burst of loud noise
after each. Both sides have the same checkpoint, language and batch size, and are loaded beforehand.
"""

import argparse
import os
import re
import resource
import statistics
import tempfile
import time
import wave
from fractions import Fraction
from pathlib import Path

import av
import jiwer
import numpy as np
import psutil
import transformers
from harness import print_hardware, verdict

from reelseek.components.config.settings import Settings
from reelseek.components.tracks.speech import Transcriber

RATE = 16_000


def utterances(data):
    for table in (data / "librivox" / "transcription", data / "cards" / "cards.transcription"):
        for text, name in re.findall(r"<s>(.*)</s> \((.*)\)", table.read_text()):
            with wave.open(str(table.with_name(f"{name}.wav"))) as file:
                yield text, np.frombuffer(file.readframes(file.getnframes()), np.int16) / 2**15


def write_recording(path, spoken, minutes):
    """Returns each utterance's span in seconds. The sound is AAC, as in most videos."""
    rng, spans_s = np.random.default_rng(0), []
    part_s = 60 * minutes // len(spoken)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("aac", RATE, {"aac_coder": "fast"}, layout="mono")
        for number, (_, samples) in enumerate(spoken):
            part = rng.standard_normal(part_s * RATE, np.float32) * 0.002
            at = int(rng.uniform(0, part_s - 20) * RATE)
            part[at : at + len(samples)] += samples
            part[-8 * RATE : -5 * RATE] *= 50
            spans_s.append(number * part_s + np.array([at, at + len(samples)]) / RATE)
            frame = av.AudioFrame.from_ndarray(part[None], "fltp", "mono")
            frame.rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), number * len(part)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return spans_s


def processor_s():
    """Of this process, and of the decoder's while it lives."""
    children = psutil.Process().children()
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in children)


def report(name, cues, spoken, spans_s, normalize):
    """`cues` are each a start, an end and a text."""
    truth, written = (
        normalize(" ".join(t)) for t in ([t for t, _ in spoken], [c[2] for c in cues])
    )
    errors = jiwer.process_words(truth, written)
    late_s = [min(abs(cue[0] - start_s) for cue in cues) for start_s, _ in spans_s]
    invented = sum(not any(c[0] < end and start < c[1] for start, end in spans_s) for c in cues)
    print(
        f"  {name}: word error rate {errors.wer:.3f} of {len(truth.split())} words "
        f"({errors.insertions} inserted); an utterance starts at most {max(late_s):.2f} s from a "
        f"cue's start; {invented} of {len(cues)} cues are outside the speech"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=Settings().speech.model)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave the plain pipeline out")
    args = parser.parse_args()
    print_hardware()
    spoken, scratch = list(utterances(args.data)), tempfile.TemporaryDirectory()
    spans_s = write_recording(path := Path(scratch.name, "talk.mp4"), spoken, args.minutes)
    print(f"{args.model}: {sum(b - a for a, b in spans_s):.0f} s of speech in {args.minutes} min")
    transcriber = Transcriber(Settings(speech={"model": args.model, "language": "en"}))
    batch_size = transcriber._recognizer.batch_size

    def ours():
        os.environ["REELSEEK_CACHE"] = tempfile.mkdtemp(dir=scratch.name)
        return [(cue.start_s, cue.end_s, cue.text) for cue in transcriber.transcript(path)]

    def plain():
        with av.open(str(path)) as file:
            sound = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
        how = {"generate_kwargs": {"language": "en", "num_beams": 1}, "return_timestamps": True}
        chunks = pipeline(sound, batch_size=batch_size, **how)["chunks"]
        return [(c["timestamp"][0], c["timestamp"][1] or np.inf, c["text"]) for c in chunks]

    jobs = {"reelseek": ours}
    if not args.alone:
        pipeline = transformers.pipeline("automatic-speech-recognition", args.model)
        jobs["plain pipeline"] = plain
    normalize = transformers.WhisperTokenizer.from_pretrained(args.model).normalize
    spent_s = {name: [] for name in jobs}
    for repeat in range(args.repeats):
        for name, job in jobs.items():
            started_s = processor_s()
            cues = job()
            spent_s[name].append(processor_s() - started_s)
            if not repeat:
                report(name, cues, spoken, spans_s, normalize)
    medians_s = {name: statistics.median(times_s) for name, times_s in spent_s.items()}
    for name, median_s in medians_s.items():
        print(f"  {name}: {median_s:.1f} s of processor time")
    if args.alone:
        print(f"  peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")
    else:
        verdict("Speed-up", medians_s["plain pipeline"] / medians_s["reelseek"], at_least=3)


if __name__ == "__main__":
    main()
