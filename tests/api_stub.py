"""A stand-in for OpenAI's server, on loopback, for the faults that a real one will not show."""

import json
import threading
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

KEY = "sk-not-a-real-key"


@dataclass
class Stub:
    script: Callable = None
    """From a request to its reply's text, (text, finish_reason), an HTTP status, (status, body),
    or a function that is given the handler and writes the response itself."""
    requests: list = field(default_factory=list)

    def will_say(self, *replies):
        remaining = iter(replies)
        self.script = lambda request: next(remaining)


def completion(finish="stop", usage=None, **message):
    return 200, {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def rejection(status, message, **more):
    return status, {"error": {"message": message, **more}}


def read_request(headers, file):
    """A JSON body, or a form's fields as bytes."""
    body, kind = file.read(int(headers["Content-Length"])), headers["Content-Type"]
    if "multipart" not in kind:
        return json.loads(body)
    parts = message_from_bytes(f"Content-Type: {kind}\n\n".encode() + body).get_payload()
    return {
        p.get_param("name", header="Content-Disposition"): p.get_payload(decode=True) for p in parts
    }


@contextmanager
def serving(monkeypatch):
    stub = Stub()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = read_request(self.headers, self.rfile)
            stub.requests.append(request)
            reply, status = stub.script(request), 200
            if callable(reply):
                with suppress(ConnectionError):
                    reply(self)
                return
            if isinstance(reply, tuple) and isinstance(reply[0], int):
                status, body = reply
            elif isinstance(reply, int):
                status, body = reply, {"error": {"message": f"No, {self.headers['Authorization']}"}}
            else:
                text, finish = (reply, "stop") if isinstance(reply, str) else reply
                body = {
                    "choices": [{"message": {"content": text}, "finish_reason": finish}],
                    "usage": {"prompt_tokens": 1000, "completion_tokens": 10},
                }
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("retry-after-ms", "1")
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/{uuid4()}")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        try:
            yield stub
        finally:
            server.shutdown()
