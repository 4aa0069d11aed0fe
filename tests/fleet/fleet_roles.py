"""Roles that misbehave on order, for the tests of supervision."""

import os
import threading
import time

from pyteems._fleet.role import log


async def scripted(controller, settings):
    controller.tell("ready", pid=os.getpid(), cpus=sorted(os.sched_getaffinity(0)))
    while True:
        order = await controller.order()
        match order["kind"]:
            case "compute":  # Holds the event loop, as a long ECALL does.
                if order["starved"]:
                    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
                while time.monotonic() < order["arrived"] + order["seconds"]:
                    pass
                controller.tell("computed")
            case "deadlock":
                threading.Event().wait()
            case "await":
                controller.status = lambda awaited=order["awaited"]: (0, awaited)
            case "crash":
                raise KeyError("a bug")
            case "echo":
                log(order["text"])
                controller.tell("echoed", text=order["text"])
