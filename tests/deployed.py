"""One `reelseek deploy`, with the tiny model from a real registry, in a thread of the tests."""

import io
import json
import os
import re
import threading
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path

import httpx
import mlflow
import pytest

from reelseek.components.inference import loading
from reelseek.components.methods.method import manifest_for
from reelseek.components.serving import server
from reelseek.components.serving.deployment import Deployment
from reelseek.components.tracking.store import client
from reelseek.flows.cli import _parser
from tests.clips import Event, write_clip
from tests.commands import eventually
from tests.scenes import answer, saying, search, settings

MAX_REQUESTS = 6
MARKUP = "<marquee>red</marquee>"
SEARCHER = saying(search(query="a square", start_time=3, end_time=7), search(), answer(MARKUP))


@dataclass
class Gate:
    """Lets a test hold the model up, and see the batches that reach it."""

    open: threading.Semaphore | None = None
    batches: list = field(default_factory=list)

    def around(self, policy):
        reply = policy.reply

        def gated(requests, max_tokens):
            self.batches.append(requests)
            assert not self.open or self.open.acquire(timeout=120)
            if any("poison" in str(request.conversation) for request in requests):
                raise RuntimeError("a secret detail")
            return reply(requests, max_tokens)

        return type("Gated", (), {"name": policy.name, "reply": staticmethod(gated)})

    def hold(self):
        self.batches.clear()
        self.open = threading.Semaphore(0)

    def release(self):
        held, self.open = self.open, None
        if held:
            held.release(100)


@dataclass
class Deployed:
    root: Path
    store: mlflow.MlflowClient
    gate: Gate
    printed: dict
    client: httpx.Client
    server: server.Server
    following: threading.Event
    """The server looks up the alias only while this is set, as each look-up costs time."""
    models: dict = field(default_factory=dict)

    @property
    def key(self):
        return self.printed["Key"].removeprefix("REELSEEK_API_KEY=")

    def ask(self, video="yard.mp4", question="What colour?", options=("red", "blue"), **more):
        body = {"video": video, "question": question, "options": options, **more}
        return self.client.post("/v1/ask", json=body)

    def wait_for(self, **wanted):
        eventually(lambda: wanted.items() <= self.client.get("/v1/status").json().items(), 120)

    def waiting(self):
        """For each request that is with the model or waits for it, whether its client has gone."""
        model = self.server._deployment.current
        return sorted(each.caller.cancelled.is_set() for each in model._pending)

    def set_alias(self, number):
        self.store.set_registered_model_alias("reelseek", "champion", str(number))

    def promote(self, number):
        self.set_alias(number)
        self.wait_for(model=f"models:/reelseek/{number}")

    def serve(self, number):
        """Without the registry, and with a model that is loaded only once for all the tests."""
        deployment, name = self.server._deployment, f"models:/reelseek/{number}"
        self.models[deployment.current.name] = deployment.current
        deployment.current = self.models.get(name) or deployment._load(name)


def stamp(stream):
    stream.container.metadata.update(creation_time="2024-03-01T08:00:00Z")


def make_workspace(root, empty_store):
    """Version 1 is the tiny model. Version 2 is a script that searches, and 3 cannot be loaded."""
    (root / "dvc.yaml").write_text("stages: {}  # reelseek stage ")
    tiny = {"encoder": {"name": "tiny"}, "untrained": {"model": "tiny", "frame_tokens": 4}}
    (root / "params.yaml").write_text(json.dumps({"format": 2, **tiny}))
    (root / "mlruns").mkdir()
    (root / "mlruns" / "mlflow.db").write_bytes(empty_store)
    store = client(root)
    for number, method in enumerate(("locate", "timesearch-r", "locate"), start=1):
        folder = root / "models" / str(number)
        model = {"name": "tiny" if number < 3 else str(root / "gone")}
        chosen = settings(method={"name": method, "max_turn_tokens": 8}, model=model)
        manifest_for(chosen, "base").write(folder / "data" / "model")
        store.create_model_version("reelseek", str(folder))
    store.set_registered_model_alias("reelseek", "champion", "1")
    (videos := root / "videos" / "gate 1").mkdir(parents=True)
    write_clip(videos.parent / "yard.mp4", 10, [Event(4, 6)], fps=4, prepare=stamp)
    write_clip(videos / "ve\u0301lo #1.avi", 10, [Event(4, 6, (0, 0, 255))], fps=4, codec="mpeg4")
    (videos.parent / "broken.mp4").write_text("not a video")
    (videos.parent / "out.mp4").symlink_to(write_clip(root / "private.mp4", 1))
    (videos.parent / "elsewhere").symlink_to(root)
    (videos.parent / ".hidden.mp4").symlink_to(videos.parent / "yard.mp4")
    return store


@contextmanager
def deploying(root, empty_store):
    gate, servers, following = Gate(), [], threading.Event()
    load, run_on, follow = loading.load_policies, server.Server.run_on, Deployment.follow

    def load_gated(reference, chosen, *more):
        if chosen.method.name == "timesearch-r":
            return lambda *_: gate.around(replace(SEARCHER, name=reference))
        policies = load(reference, chosen, *more)
        return lambda *how: gate.around(policies(*how))

    with pytest.MonkeyPatch.context() as patch:
        unset = ("MLFLOW_TRACKING", "REELSEEK_API_KEY")
        patch.setattr(
            os, "environ", {k: v for k, v in os.environ.items() if not k.startswith(unset)}
        )
        patch.setattr(loading, "load_policies", load_gated)
        patch.setattr(server, "POLL_S", 0.1)
        patch.setattr(Deployment, "follow", lambda self: following.is_set() and follow(self))
        patch.setattr(
            server.Server, "run_on", lambda *given: (servers.append(given[0]), run_on(*given))
        )
        patch.chdir(root)
        store = make_workspace(root, empty_store)
        command = "deploy --videos videos --model models:/reelseek@champion --port 0 --max-requests"
        args = _parser().parse_args([*command.split(), str(MAX_REQUESTS)])
        thread = threading.Thread(target=args.handler, args=[args], daemon=True)
        with redirect_stdout(io.StringIO()) as output:
            thread.start()
            eventually(lambda: servers or not thread.is_alive())
        printed = dict(re.findall(r"(\w+): +(.*)", output.getvalue()))
        with httpx.Client(
            base_url=printed["API"].removesuffix("/v1"), trust_env=False, timeout=120
        ) as http:
            running = Deployed(root, store, gate, printed, http, servers[0], following)
            http.headers["Authorization"] = f"Bearer {running.key}"
            yield running
        servers[0].should_exit = True
        thread.join()
    mlflow.set_tracking_uri(None)
    mlflow.set_registry_uri(None)
