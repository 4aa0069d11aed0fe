"""A plan as text."""

import textwrap
from typing import Any

import numpy as np

from pyteems._formats.text import counted, printable
from pyteems._machine import format_bytes
from pyteems._service.costs import decimal_bytes

_WIDTH = 100
_REMEDIES = {
    "sockets": "--sockets shared, for gateways that join many clients' traffic",
    "save": "--backlog 0, which keeps no mail for the absent",
    "round trips": "servers that are closer together",
    "transfer": "a higher --link-gbps",
}


def describe(plan: dict[str, Any]) -> str:
    source = plan["calibration"]
    factors = ", ".join(
        f"{_figure(factor)}× the {name.replace('_', ' ')}"
        for name, factor in plan["extrapolation"].items()
        if factor > 1
    )
    paragraphs = [
        "This is a model, not a measurement. It is calibrated on"
        f" {counted(source['points'], 'point')} of up to {source['most_clients']:,} clients from"
        f" {source['source']} ({source['machine']}).",
        f"It extrapolates to {factors}." if factors else "It stays within the measured sizes.",
        *plan["notes"],
    ]
    return "\n".join(
        [
            *textwrap.wrap(_verdict(plan), _WIDTH, break_on_hyphens=False),
            "",
            *(f"  {name:<20}{value}" for name, value in _facts(plan).items()),
            "",
            *textwrap.wrap(printable(" ".join(paragraphs)), _WIDTH, break_on_hyphens=False),
        ]
    )


def _verdict(plan: dict[str, Any]) -> str:
    fleet = f"{counted(plan['servers'], 'server')} with {counted(plan['threads'], 'thread')} each"
    task = f"an epoch every {plan['epoch_ms']} ms for {plan['clients']:,} clients"
    if plan["feasible"]:
        return f"{fleet} can run {task}."
    slowest = max(plan["parts_ms"], key=plan["parts_ms"].get)
    remedy = _REMEDIES.get(slowest, "smaller messages or fewer slots")
    return (
        f"No fleet{' of the given size' * plan['size_given']} can keep {task}. The figures below"
        f" are for {fleet}, which need {_figure(plan['shortest_epoch_ms'])} ms. Try a longer"
        f" --epoch-ms, or {remedy}."
    )


def _facts(plan: dict[str, Any]) -> dict[str, str]:
    parts = ", ".join(f"{part} {ms:.0f}" for part, ms in plan["parts_ms"].items() if ms >= 0.5)
    disk = (
        f"up to {decimal_bytes(plan['disk_bytes_per_day'])} written a day, in"
        f" {decimal_bytes(plan['disk_space_bytes'])} of space"
    )
    return {
        "Settings": "{channel} channel, {engine}, {msg_size} B, {sockets} sockets,"
        " backlog {backlog}".format_map(plan).replace("both channel", "both channels"),
        "Shortest period": f"{_figure(plan['shortest_epoch_ms'])} ms" + f": {parts}" * bool(parts),
        "An epoch": f"{_figure(plan['cpu'])} core-seconds on {counted(plan['cores'], 'core')},"
        f" {counted(plan['rounds'], 'round')}",
        "Each server": f"{format_bytes(plan['server_ram_bytes'])} of RAM,"
        f" {format_bytes(plan['server_epc_bytes'])} of EPC, {_figure(plan['server_gbps'])} Gbps"
        f" each way, {counted(plan['server_connections'], 'client connection')}",
        "All disks": disk if plan["backlog"] else "nothing is stored",
        "Each user": f"{decimal_bytes(plan['client_bytes_per_month'])} a month, up and down",
        "Cost a month": f"{_figure(plan['cost_per_user_month'])} for each user and"
        f" {plan['cost_per_month']:,.0f} in all, at {plan['core_price']:g} a core-hour and"
        f" {plan['gb_price']:g} a GB",
    }


def _figure(value: float) -> str:
    return np.format_float_positional(value, 3, fractional=False, trim="-")
