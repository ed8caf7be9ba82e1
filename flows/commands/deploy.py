"""`reelseek deploy`: the agent over HTTP, with a page."""

import argparse
import ipaddress
import logging
from pathlib import Path

from reelseek.components.errors import ReelseekError
from reelseek.flows.commands.options import add_agent

_MOST_REQUESTS = 1024
_VIDEOS_SAMPLED = 3
logger = logging.getLogger(__name__)


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "deploy",
        help="serve the agent over HTTP, with a page",
        description="Load a model once, and answer questions about a folder of videos: on a page, "
        "through a JSON API, and through OpenAI's. Clients need the key in REELSEEK_API_KEY; if "
        "that is unset, one is made and printed. An alias such as models:/reelseek@champion is "
        "followed as it moves.",
    )
    parser.add_argument(
        "--videos", metavar="DIR", type=Path, required=True, help="the only folder that is served"
    )
    add_agent(parser)
    parser.add_argument(
        "--find-model",
        metavar="REF",
        help="what checks the frames for an event (default: the deployed model, or beside a "
        "trained one, the default of `reelseek find`)",
    )
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1, this machine only")
    parser.add_argument(
        "--port", metavar="N", type=int, default=8080, help="default: 8080; 0 takes any free one"
    )
    parser.add_argument(
        "--max-requests",
        metavar="N",
        type=int,
        default=32,
        help="requests under way or waiting, past which a client gets a 429 (default: 32)",
    )
    parser.set_defaults(handler=_deploy)


def _deploy(args: argparse.Namespace) -> int:
    if not 1 <= args.max_requests <= _MOST_REQUESTS:
        raise ReelseekError(f"--max-requests must be from 1 to {_MOST_REQUESTS}.")

    from reelseek.components.config.workspace import find_workspace
    from reelseek.components.review.corrections import CORRECTIONS
    from reelseek.components.runtime.addresses import listen
    from reelseek.components.serving.deployment import Deployment
    from reelseek.components.serving.folder import VideoFolder
    from reelseek.components.serving.server import KEY_VARIABLE, Server, api_key
    from reelseek.components.serving.service import Service

    folder, workspace, (key, made) = VideoFolder(args.videos), find_workspace(), api_key()
    with listen(args.host, args.port) as listener:
        videos = list(map(str, folder.videos(folder.root)))
        sampled = videos[:_VIDEOS_SAMPLED]
        deployment = Deployment(args.model, args.method, args.set, sampled, args.find_model)
        server = Server(Service(deployment, folder), key, args.max_requests, workspace)
        host, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(host).is_loopback:
            logger.warning(
                "Other machines can reach this server, and plain HTTP shows the key and the videos "
                "to the network. Put it behind a proxy with TLS."
            )
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        queue = f"{CORRECTIONS.path}, for review" if workspace else "off, outside a workspace"
        lines = {
            "Model": deployment.current.name,
            "Videos": f"{len(videos):,} under {args.videos}",
            "Limit": f"{args.max_requests} requests at a time",
            "Corrections": queue,
            "API": f"{address}/v1",
            "Key": f"{KEY_VARIABLE}={key}" if made else f"the one in {KEY_VARIABLE}",
            "Page": f"{address}/#key={key}" if made else f"{address}/",
        }
        print("\n".join(f"{name + ':':13}{text}" for name, text in lines.items()), flush=True)
        server.run_on(listener)
    return 0
