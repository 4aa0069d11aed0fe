"""A result as text."""

from pyteems._fleet.channel_settings import settings_in
from pyteems._fleet.records import CSV_FIELDS, RunResult
from pyteems._formats.params import is_paced
from pyteems._formats.text import counted
from pyteems._machine import format_bytes

_LATE = 1.02  # Times the period that was asked for.


def describe(result: RunResult) -> str:
    """A summary for people."""
    figures = result.summary()

    def spread(measure: str) -> str:
        mean, stddev, most = (figures[f"{measure}_{name}"] for name in ("mean", "stddev", "max"))
        return f"{mean:.3f} s ± {stddev:.3f}, at most {most:.3f}"

    protection = "" if result.backend == "sgx" else " (hides nothing from the machine's owner)"
    if result.size_class:
        protection += f", size class {result.size_class}"
    lines = {
        "Fleet": "N = {N}, M = {M}, T = {T}, B = {B}, E = {E}".format_map(figures),
        "Set-up": "channel {channel}, engine {engine}, traffic {traffic}".format_map(figures),
        "Backend": f"{result.backend}{protection}, {result.simd}, {result.crypto}",
        "Network": _network(result) + (", and cores were shared" if result.cores_shared else ""),
        **_delivery_lines(result),
        **_load_lines(result),
        "Epoch": spread("epoch"),
        "Projected": f"{figures['projected_mean']:.3f} s with a core for each thread (a model)",
        "Precompute": spread("wn"),
        "CPU": f"{figures['cpu_mean']:.3f} s an epoch, over all servers",
        "Steps": ", ".join(f"{step} {time:.3f}" for step, time in result.step_seconds().items()),
        "Sent": f"at most {format_bytes(figures['bytes_max'])} an epoch by a server to the others",
        "Memory": f"{format_bytes(figures['peak_rss_bytes'])} at the peak, over all servers",
    }
    if not result.cores_shared:
        del lines["Projected"]
    if not figures["wn_max"]:
        del lines["Precompute"]
    if figures["engine_sha256"]:
        lines["Source"] = "{engine} had the SHA-256 {engine_sha256}".format_map(figures)
    if not result.oblivious:
        lines["INSECURE"] = "this engine hides nothing: it shows who writes to whom"
    return "\n".join(f"{name:<11} {text}" for name, text in lines.items())


def _delivery_lines(result: RunResult) -> dict[str, str]:
    figures, channel = result.summary(), result.spec.channel
    settings = ", ".join(
        f"{name.removeprefix('tally_')} {value}"
        for name, value in settings_in(result.spec.params).items()
    )
    if channel == "board":
        return {
            "Board": settings,
            "Posts": "{sent:,} sent; to their followers {delivered:,} delivered, {waiting:,} still"
            " waiting, {dropped:,} expired unread, {wrong:,} wrong".format_map(figures),
        }
    if channel == "tally":
        return {
            "Tally": settings,
            "Reports": "{sent:,} sent, {delivered:,} under released keys, {dropped:,} under others,"
            " {waiting:,} in the open window, {wrong:,} wrong".format_map(figures),
        }
    return {
        "Messages": "{sent:,} sent, {delivered:,} delivered, {dropped:,} dropped over a receiver's"
        " limit, {wrong:,} wrong".format_map(figures)
    }


def _load_lines(result: RunResult) -> dict[str, str]:
    spec, figures, lines = result.spec, result.summary(), {}
    if spec.load:
        lines["Load"] = (
            f"{spec.load:g} a second from each client; {result.queued:,} still queued at the end"
        )
    if spec.online < 1:
        session = counted(spec.session_epochs, "epoch")
        lines["Online"] = f"{100 * spec.online:g}% of the clients, for {session} at a time"
        if not is_paced(spec.effective):
            lines["Online"] += (
                f"; {result.stored:,} messages still stored at the end"
                if spec.params.backlog
                else "; with no backlog, the others' mail is dropped"
            )
    if figures["latency_p50"]:
        lines["Latency"] = "{latency_p50:.3f} s median, {latency_p99:.3f} s at 99%".format_map(
            figures
        )
    lines["Throughput"] = (
        "{throughput:,.0f} messages a second, with an epoch every {period:.3f} s".format_map(
            figures
        )
    )
    if spec.epoch_ms and figures["period"] > _LATE * spec.epoch_ms / 1000:
        lines["LATE"] = f"the fleet and its clients could not keep a period of {spec.epoch_ms} ms"
    lines["A client"] = (
        f"moves {format_bytes(figures['client_bytes'])} an epoch, with {spec.sockets} sockets"
    )
    return lines


def _network(result: RunResult) -> str:
    kind = "real (measured, with no cost added)" if result.network == "real" else result.network
    if network := result.spec.emulated:
        rate = f"{network.link_gbps:g} Gbps" if network.link_gbps else "no limit on the rate"
        kind += (
            f" (between servers {network.rtt_ms:g} ms there and back, and {rate};"
            f" to clients {network.client_rtt_ms:g} ms)"
        )
    return f"{kind}, {counted(result.rounds, 'round')} an epoch"


def short_test_output(result: RunResult) -> str:
    """The three lines that end the short test of the paper's artifact."""
    figures = result.summary()
    values = (f"{figures[name]:.3f}" if "_" in name else str(figures[name]) for name in CSV_FIELDS)
    return f"=== Short test output ===\n{','.join(CSV_FIELDS)}\n{','.join(values)}"
