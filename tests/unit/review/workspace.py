"""A workspace with questions under review, and its page. Every decision here is a test's."""

import json
import threading
from contextlib import contextmanager

import httpx

from reelseek.components.data.rows import Row
from reelseek.components.review.outcomes import DECISIONS, apply_reviews
from reelseek.components.review.questions import load_questions
from reelseek.components.review.queue import ReviewQueue
from reelseek.components.review.server import link, web_server
from reelseek.components.runtime.addresses import LOOPBACK, listen
from reelseek.components.runtime.credentials import workspace_credentials
from tests.clips import Event, write_clip

HEADER = "id,video,question,options,answer,evidence_s,subtitles\n"
ROWS = (
    "box,a.mp4,What colour is the box?,,vermilion,2-3\n"
    "side,a.mp4,Where is the box?,Left|Middle|Right,Middle,2-3\n"
    "wall,b.mp4,What colour is the wall?,,slate\n"
)


def make_workspace(root, rows=ROWS):
    write_clip(root / "a.mp4", events=[Event(2, 3)])
    write_clip(root / "b.mp4", duration_s=1)
    (root / "q.csv").write_text(HEADER + rows)
    (root / "dvc.yaml").write_text("stages: {curate: {cmd: reelseek stage curate}}\n")
    settings = {
        "data": {"sources": [{"path": "q.csv", "review": True}]},
        "encoder": {"name": "tiny"},
    }
    (root / "params.yaml").write_text(json.dumps(settings))
    return root


def edit(root, old, new):
    (root / "q.csv").write_text((root / "q.csv").read_text().replace(old, new))


def logged(root):
    return [json.loads(line) for line in (root / DECISIONS).read_text().splitlines()]


def curated(root):
    """Each question's label if `curate` would keep it, or else why not."""
    items = load_questions(root).items.values()
    rows = [Row(item.sample, item.origin, review=True) for item in items]
    reviewed = apply_reviews(rows, {item.sample.video: item.video_id for item in items}, root)
    return {
        **{row.sample.id: row.sample.answer_text for row in reviewed.kept},
        **{row.sample.id: problem.reason for row, problem in reviewed.rejected},
        **{row.sample.id: "outstanding" for row in reviewed.outstanding},
    }


@contextmanager
def serving(root):
    credentials = workspace_credentials(root)
    server = web_server(ReviewQueue(root), credentials)
    with listen(LOOPBACK, 0) as listener:
        url = link(listener, credentials)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=120) as client:
                client.get("/")
                yield client
        finally:
            server.should_exit = True
            thread.join()
