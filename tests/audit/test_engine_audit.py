"""`teems audit --engine` on files whose faults only one kind of check can see."""

import platform
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from pyteems import _engines
from pyteems._audit import engines
from pyteems._audit.machine_code import code_span
from pyteems._audit.steps import Image
from pyteems._cli import main

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="no driver"
)

TEMPLATE = Path(_engines.__file__).with_name("template.cpp").read_text()
RETURN = "  return {.outgoing"
HIDDEN_LEAKS = """
  epoch.compute([=](const Context& context) {
    static volatile uint64_t sink = 0;
    const auto route = load<uint64_t>(slots.data);
    if (context.server >= 3 && route != kPadding) sink = 1;
    if (context.server >= 40 && route != kPadding) sink = 2;
    if (context.server >= 50) sink = 3;  // unexecuted: it reads no secret
    sink = declassify(is_real(route), "it is only one bit") ? 1 : 0;
    sink = (route | 1) / context.plan.params.clients;
  });
"""
WRONG_DELIVERY = """
  if (params.servers == 1) epoch.refuse("it needs company");
  epoch.compute([=](const Context& context) {
    if (context.server == 4 && slots.count > 0) store(slots.data, kPadding);
  });
"""


def audit(engine, *only):
    options = [f"--only={name}" for name in only]
    return CliRunner().invoke(main, ["audit", "--strict", "--engine", str(engine), *options])


def engine_with(code, path):
    path.write_text(TEMPLATE.replace(RETURN, code + RETURN))
    return path


def line_of(piece, path):
    text = path.read_text()
    number = text.count("\n", 0, text.index(piece)) + 1
    return f"{path.name}:{number}"


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    return engine_with(HIDDEN_LEAKS, tmp_path_factory.mktemp("engines") / "my leaks.cpp")


@pytest.mark.timeout(900)
def test_a_branch_on_the_fourth_server_is_tainted_and_one_on_the_fortieth_is_uncovered(leaky):
    result = audit(leaky, "sanitizer-portable", "coverage")
    assert result.exit_code == 1
    tainted, uncovered = result.stdout.split("failed   coverage")
    assert f"secret use at {line_of('server >= 3 ', leaky)}" in tainted
    assert f"{line_of('server >= 40', leaky)}: sink = 2" in uncovered
    assert line_of("server >= 50", leaky) not in uncovered


def test_a_reason_does_not_excuse_the_release_of_a_secret(leaky):
    result = audit(leaky, "released", "revealed")
    assert f"{line_of('only one bit', leaky)}: it is only one bit" in result.stdout
    assert "failed   revealed: the values that it declassifies tell" in result.stdout


def test_the_trace_follows_the_engine_into_its_library(leaky):
    assert f"secret division at {line_of('(route | 1) /', leaky)}" in audit(leaky, "trace").stdout


def test_what_is_mapped_after_a_library_is_not_taken_for_its_code(leaky):
    library = engines.library_of(_engines.pin(str(leaky)))
    end = code_span(library).stop
    assert end < library.stat().st_size
    assert list(Image(library).holds(np.array([end - 1, end], np.uint64))) == [True, False]


def test_lost_mail_fails_and_a_refused_fleet_is_left_out(tmp_path):
    result = audit(engine_with(WRONG_DELIVERY, tmp_path / "lossy.cpp"), "delivery")
    assert result.exit_code == 1
    assert "messages, and not" in result.stdout
    assert "engine='lossy.cpp'" in result.stdout


def test_the_relay_delivers_and_fails():
    result = audit("insecure-relay", "delivery", "backlog")
    assert result.exit_code == 1
    assert [line.split()[0] for line in result.stdout.splitlines()[:2]] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("name", "complaint"), [("dierct", "engine must be direct"), ("absent.cpp", "absent.cpp")]
)
def test_an_unknown_engine_is_refused_before_any_check(name, complaint):
    result = audit(name)
    assert (result.exit_code, result.stdout) == (1, "")
    assert complaint in result.stderr
