"""The role of a process of simulated clients."""

import asyncio
import base64
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

from pyteems import _core
from pyteems._fleet.home_links import HomeLinks, link_ranges
from pyteems._fleet.messages import Message
from pyteems._fleet.role import Controller, log
from pyteems._fleet.server_start import params_from_message
from pyteems._formats.histogram import format_histogram
from pyteems._formats.params import encode
from pyteems._formats.wire import invitation
from pyteems._machine import physical_cores

_COUNTS = ("sent", "delivered", "dropped", "missing", "wrong")


async def run(controller: Controller, settings: Message) -> None:
    params, workload = params_from_message(settings["params"]), settings["workload"]
    door_key = bytes.fromhex(settings["door_key"])
    ranges = {
        home["server"]: link_ranges(params, home["server"], workload["link_clients"])
        for home in settings["homes"]
    }
    swarm = _core.Swarm(
        encode(params),
        bytes.fromhex(settings["keys"]),
        {link[0]: invitation(door_key, *link) for links in ranges.values() for link in links},
        _core.Workload(**workload),
    )
    homes = [
        HomeLinks(swarm, params, tuple(home["address"]), ranges[home["server"]])
        for home in settings["homes"]
    ]
    workers = ThreadPoolExecutor(physical_cores())
    receivers = ThreadPoolExecutor(len(homes))  # No server waits for another's reader.
    exports = {"tags": swarm.export_tags, "tokens": swarm.export_tokens}
    imports = {"tags": swarm.import_tags, "tokens": swarm.import_tokens}

    def on_each(pool: Executor, step: Callable[[HomeLinks], None]) -> asyncio.Future[list[None]]:
        return asyncio.gather(*(asyncio.wrap_future(pool.submit(step, home)) for home in homes))

    await on_each(workers, HomeLinks.enrol)
    controller.tell("joined", setup_epochs=swarm.setup_epochs)
    while True:
        order = await controller.order()
        match order["kind"]:
            case "export":
                export = exports[order["what"]]
                shared = {home: base64.b64encode(export(home)).decode() for home in ranges}
                controller.tell("exported", homes=shared)
            case "import":
                for home, text in order["homes"].items():
                    imports[order["what"]](int(home), base64.b64decode(text))
            case "upload":
                swarm.begin_epoch(order["seconds"])
                origin = order["arrived"] - order["seconds"]
                await on_each(workers, partial(HomeLinks.upload, origin=origin))
                downloads = on_each(receivers, HomeLinks.download)
                controller.tell("uploaded", bundles=[(h.server, h.online_clients) for h in homes])
                await downloads
                controller.tell("received")
            case "check":
                await on_each(workers, HomeLinks.check)
                if order["release"] is not None:
                    swarm.check_release(bytes.fromhex(order["release"]))
                if workload["online"] < 1 and not order["last"]:
                    await on_each(receivers, HomeLinks.follow_sessions)
                counts = _counts(swarm)
                log(", ".join(f"{count} {name}" for name, count in counts.items()))
                more = {
                    "client_bytes": sum(home.moved_bytes for home in homes),
                    "queued": swarm.queued() if order["last"] else 0,
                    "waiting": swarm.waiting() if order["last"] else 0,
                }
                latency = format_histogram(swarm.counts().latency)
                controller.tell("checked", counts=counts | more, latency=latency)
            case "fetch":
                before = _counts(swarm)
                await on_each(receivers, HomeLinks.fetch_stored_mail)
                added = {name: count - before[name] for name, count in _counts(swarm).items()}
                controller.tell("fetched", counts=added)


def _counts(swarm: _core.Swarm) -> dict[str, int]:
    counts = swarm.counts()
    return {name: getattr(counts, name) for name in _COUNTS}
