"""Usage: scan.py FILE [SDK_LIBRARY...]. Fails on an instruction that faults in an enclave.

Simulation runs these instructions without complaint, so the build scans before it signs. Functions
of the SDK's libraries are let through: Intel ships some such code, and keeps it from being reached.
"""

import re
import subprocess
import sys

_ILLEGAL = "cpuid|rdtscp?|rdpmc|syscall|sysenter|int|getsec|vmcall|sgdt|sidt|sldt|str"
_FUNCTION_OR_ILLEGAL = re.compile(
    rf"^[0-9a-f]+ <(?P<function>.+)>:$|:\t(?P<illegal>{_ILLEGAL})\b", re.MULTILINE
)
# They share sections with BearSSL's key schedule and GHASH, and serve only its selectors.
_NEVER_CALLED = ("br_aes_x86ni_supported", "br_ghash_pclmul_get")


def _output(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def illegal_instructions(path: str, sdk_libraries: list[str]) -> list[str]:
    """Each as `instruction in function`."""
    excused = set(_NEVER_CALLED)
    for library in sdk_libraries:
        excused.update(_output("nm", "--defined-only", "--just-symbols", library).split())
    function, found = None, []
    for match in _FUNCTION_OR_ILLEGAL.finditer(
        _output("objdump", "-d", "--no-show-raw-insn", path)
    ):
        function = match["function"] or function
        if match["illegal"] and function not in excused:
            found.append(f"{match['illegal']} in {function}")
    return found if function else ["no code to scan"]


if __name__ == "__main__":
    if faults := illegal_instructions(sys.argv[1], sys.argv[2:]):
        sys.exit(f"{sys.argv[1]} cannot run on SGX hardware: {'; '.join(faults)}")
