"""The trusted code stays fit for an enclave. These read the native build, and need no SDK."""

import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TRUSTED_FOLDERS = ("oblivious", "crypto", "enclave", "channels", "engines")
NATIVE_ONLY = "openssl_suite.cpp"
FUZZERS_ONLY = "#ifdef TEEMS_RED_ZONES\n#include <sanitizer/asan_interface.h>\n#endif"

# Each is known to work with the SDK's cut-down libraries.
HEADERS = {
    *("algorithm", "array", "atomic", "cstddef", "cstdint", "cstring", "initializer_list"),
    *("limits", "memory", "new", "optional", "span", "string_view", "tuple", "type_traits"),
    *("bit", "functional", "numeric", "string"),
    *("utility", "variant", "vector", "immintrin.h", "bearssl.h", "intel-ipsec-mb.h"),
}
# Memory, exceptions, the compiler's own helpers, and cipher entry points that ask the CPU nothing.
SYMBOLS = re.compile(
    r"""mem(chr|cmp|cpy|move|set) | bcmp | strlen | __mem(cpy|move|set)_chk | __stack_chk_\w+
    | operator\ (new|delete).* | std::__throw_.* | std::terminate\(\) | std::(bad_\w+|exception)::.*
    | (typeinfo|vtable)\ for\ (std::(bad_\w+|exception)|__cxxabiv1::\w+)
    | __cxa_\w+ | __gxx_personality_v0 | _Unwind_Resume | _GLOBAL_OFFSET_TABLE_ | __popcountdi2
    | aes_(gcm|keyexp)_\w+_(sse|avx2|avx_gen4|vaes_avx512) | br_aes_x86ni_cbcdec_(init|run)
    | aes_ecb_(enc_128|dec_256)_(avx|vaes_avx2) | br_ghash_pclmul
    | br_ec_c25519_m31 | br_sha2(24|56)_\w+ | teems::crypto::make_openssl_suite\(\)""",
    re.VERBOSE,
)


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def foreign_headers(source):
    source = source.replace(FUZZERS_ONLY, "")
    return [
        name
        for name in re.findall(r'^\s*#\s*include\s*[<"](.+)[>"]', source, re.MULTILINE)
        if name not in HEADERS and name.split("/")[0] not in TRUSTED_FOLDERS
    ]


def foreign_symbols(path):
    names = [line.split(maxsplit=1)[1] for line in run("nm", "-u", "-C", path).splitlines()]
    return [name for name in names if not SYMBOLS.fullmatch(name)]


def scan(*paths):
    command = [sys.executable, ROOT / "core/platform/sgx/scan.py", *paths]
    return subprocess.run(command, capture_output=True, text=True)


def compiled(path, source):
    run("c++", "-O1", "-c", "-x", "c++", "-", "-o", path, input=source)
    return path


@pytest.fixture(scope="module")
def build_folder():
    # The fuzzers' archive is instrumented, and is no part of any enclave.
    archives = [it for it in ROOT.glob("build/*/libteems_trusted.a") if it.parent.name != "fuzz"]
    assert archives, "there is no build to check; run `make test`"
    return max(archives, key=lambda it: it.stat().st_mtime).parent


@pytest.fixture(scope="module")
def trusted_object(build_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trusted")
    run("ar", "x", build_folder / "libteems_trusted.a", cwd=folder)
    (folder / f"{NATIVE_ONLY}.o").unlink()
    run("ld", "-r", "-o", folder / "all", *folder.glob("*.o"))
    return folder / "all"


def test_only_allowed_headers_are_included():
    sources = [path for name in TRUSTED_FOLDERS for path in (ROOT / "core" / name).rglob("*.?pp")]
    assert len(sources) > 30
    found = {it.name: foreign_headers(it.read_text()) for it in sources if it.name != NATIVE_ONLY}
    assert {name: headers for name, headers in found.items() if headers} == {}


def test_only_allowed_symbols_are_undefined(trusted_object):
    assert foreign_symbols(trusted_object) == []


def test_no_instruction_faults_in_an_enclave(build_folder, trusted_object, tmp_path):
    cache = (build_folder / "CMakeCache.txt").read_text()
    ciphers = re.findall(r"^(?:IPSEC_MB|BEARSSL)_LIBRARY:FILEPATH=(/.*)$", cache, re.MULTILINE)
    run("ld", "-r", "-o", tmp_path / "linked", trusted_object, *ciphers)
    result = scan(tmp_path / "linked")
    assert (result.returncode, result.stderr) == (0, "")


def test_the_header_check_can_fail():
    source = '#include <span>\n#include <thread>\n# include "platform/cpu.hpp"\n'
    assert foreign_headers(source) == ["thread", "platform/cpu.hpp"]


def test_the_symbol_check_can_fail(tmp_path):
    source = 'extern "C" int getpid(); int stray() { return getpid(); }'
    assert foreign_symbols(compiled(tmp_path / "stray.o", source)) == ["getpid"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="assembles x86-64")
@pytest.mark.parametrize("instruction", ["cpuid", "rdtsc", "rdtscp", "syscall"])
def test_the_scan_can_fail_and_excuses_only_a_librarys_own_functions(instruction, tmp_path):
    source = f'extern "C" void stray() {{ asm volatile("{instruction}"); }}'
    stray = compiled(tmp_path / "stray.o", source)
    result = scan(stray, compiled(tmp_path / "other.o", "void other() {}"))
    assert (result.returncode, f"{instruction} in stray" in result.stderr) == (1, True)
    assert scan(stray, stray).returncode == 0
