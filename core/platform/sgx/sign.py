"""Usage: sign.py SGX_SIGN KEY CONFIG ENCLAVE OUT. Signs an enclave for one size class.

Signing fills one small section of a large file, and that section is all that OUT keeps: a u64
offset, then the bytes. pyteems/_sgx/image.py puts it back.
"""

import subprocess
import sys
from pathlib import Path

_STEP = 512


def sign(tool: str, key: str, config: str, enclave: Path, out: Path) -> None:
    whole = out.with_suffix(".signed")
    command = [tool, "sign", "-key", key, "-config", config]
    command += ["-enclave", str(enclave), "-out", str(whole)]
    run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if run.returncode:
        sys.exit(f"{run.stdout}Cannot sign with {key}, which must be RSA-3072 with exponent 3.")
    before, after = enclave.read_bytes(), whole.read_bytes()
    whole.unlink()
    if len(before) != len(after):
        sys.exit(f"{tool} changed the enclave's length, so this SDK is not supported.")
    changed = [
        at
        for at in range(0, len(after), _STEP)
        if before[at : at + _STEP] != after[at : at + _STEP]
    ]
    start, end = changed[0], changed[-1] + _STEP
    out.write_bytes(start.to_bytes(8, "little") + after[start:end])


if __name__ == "__main__":
    tool, key, config, enclave, out = sys.argv[1:]
    sign(tool, key, config, Path(enclave), Path(out))
