import os
import re
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from pyteems._cli import main
from pyteems._sgx import image, ladder, runtime
from pyteems._sgx.ladder import BUILT

HERE = Path(__file__).parent
CORE = HERE.parents[1] / "core"
BUILT_AFRESH = ladder.built_classes.__wrapped__
CONSUMER = f"""
cmake_minimum_required(VERSION 3.18)
project(consumer LANGUAGES C)
find_package(teems CONFIG REQUIRED)
add_executable(abi_test "{HERE}/abi_test.c")
target_compile_options(abi_test PRIVATE -std=c99 -pedantic -Wall -Wextra -Werror)
target_link_libraries(abi_test PRIVATE teems::teems)
"""


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def abi_test(installed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("consumer")
    (folder / "CMakeLists.txt").write_text(CONSUMER)
    output_of("cmake", "-S", folder, "-B", folder, "-GNinja", f"-DCMAKE_PREFIX_PATH={installed}")
    output_of("cmake", "--build", folder)
    return folder / "abi_test"


def test_a_c_program_runs_a_native_fleet(abi_test):
    assert output_of(abi_test) == "passed\n"


@pytest.mark.skipif(not (BUILT / "sgx-sim-image.so").exists(), reason="built without the SGX SDK")
def test_the_same_program_runs_a_simulated_fleet(abi_test, tmp_path):
    loader = export(tmp_path / "enclave.so", 2**20).stdout.strip()
    assert output_of(abi_test, loader, tmp_path / "enclave.so") == "passed\n"


def export(file, memory_bytes):
    options = ["--backend", "sgx-sim", "--threads", "2", "--memory-bytes", str(memory_bytes)]
    return CliRunner().invoke(main, ["enclave", "export", str(file), *options])


def test_the_smallest_enclave_that_fits_is_exported_and_replaces_no_file(tmp_path, monkeypatch):
    for module in (image, ladder, runtime):
        monkeypatch.setattr(module, "BUILT", tmp_path)
        monkeypatch.setattr(module, "built_classes", BUILT_AFRESH, raising=False)
    (tmp_path / "sgx-sim-image.so").write_bytes(b"[--]")
    for heap in (b"16", b"64"):
        signature = tmp_path / f"sgx-sim-{int(heap)}m-8t.signature"
        signature.write_bytes((1).to_bytes(8, "little") + heap)
    assert export(tmp_path / "out", 2**25).stdout == f"{tmp_path}/sgx-sim-runtime.so\n"
    assert "File exists" in export(tmp_path / "out", 1).stderr
    assert (tmp_path / "out").read_bytes() == b"[64]"


def test_the_library_exports_its_header_and_nothing_else_and_needs_no_python(installed):
    (library,) = installed.rglob("libteems.so")
    declared = re.findall(r"^\w[\w *]* (teems_\w+)\(", (CORE / "api/teems.h").read_text(), re.M)
    symbols = output_of("nm", "--dynamic", "--defined-only", library)
    assert sorted(re.findall(r" [^A] (\w+)", symbols)) == sorted(declared)
    assert "python" not in output_of("readelf", "--dynamic", library).lower()


def test_cmake_by_itself_plans_the_library_without_looking_for_python(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("Python", "pybind11")]
    output_of("cmake", "-S", CORE, "-B", tmp_path, "-GNinja", "--no-warn-unused-cli", *hidden)
    commands = output_of("ninja", "-C", tmp_path, "-t", "commands", "all")
    assert "libteems.so.1" in commands
    assert not re.search(r"python3|\.py\b|pybind11", commands.replace(str(CORE), ""))


def test_pkg_config_finds_the_moved_library(installed):
    (description,) = installed.rglob("teems.pc")
    environment = os.environ | {"PKG_CONFIG_PATH": str(description.parent)}
    headers, libraries, name = output_of(
        "pkg-config", "--cflags", "--libs", "teems", env=environment
    ).split()
    assert (Path(headers.removeprefix("-I")) / "teems.h").exists()
    assert (Path(libraries.removeprefix("-L")) / "libteems.so").exists()
    assert name == "-lteems"
