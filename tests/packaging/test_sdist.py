import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_sdist_holds_every_source_and_data_file_but_no_binary(tmp_path):
    project = tmp_path / "project"
    for folder in ("core", "pyteems"):
        unshipped = shutil.ignore_patterns("__pycache__", "*.so", "driver.bin", "results", "built")
        shutil.copytree(ROOT / folder, project / folder, ignore=unshipped)
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "LICENSE", "README.md"):
        shutil.copy(ROOT / name, project)
    expected = {str(path.relative_to(project)) for path in project.rglob("*") if path.is_file()}
    (project / "pyteems/_core.so").touch()

    subprocess.run(
        [sys.executable, "-m", "build", "--sdist", "--no-isolation", "--skip-dependency-check"],
        cwd=project,
        check=True,
    )

    (archive,) = (project / "dist").iterdir()
    with tarfile.open(archive) as sdist:
        shipped = {name.partition("/")[2] for name in sdist.getnames()}
    assert expected - shipped == set()
    assert {"core/CMakeLists.txt", "pyteems/_core.pyi", "pyteems/py.typed"} <= shipped
    assert "pyteems/_core.so" not in shipped
