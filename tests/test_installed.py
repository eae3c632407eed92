"""The package as a user gets it: a wheel, built from the source distribution and installed elsewhere."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]

# Python runs this at start-up. It exits at once, since a library might catch an exception.
CONFINEMENT = f"""
import os, socket, sys

def confine(event, arguments):
    connects = event == "socket.connect" and arguments[0].family != socket.AF_UNIX
    opens_checkout = event == "open" and str(arguments[0]).startswith({f"{ROOT}/hf_genome/"!r})
    if connects or opens_checkout or event == "socket.getaddrinfo":
        print("refused:", event, arguments, file=sys.stderr, flush=True)
        os._exit(1)

sys.addaudithook(confine)
"""
LOADING = """
from transformers import AutoModel
import inspect
print(inspect.getfile(type(AutoModel.from_pretrained("published", trust_remote_code=True))))
"""


def python(*arguments, **options):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_wheel_is_whole_and_works_without_the_checkout_or_a_network(tmp_path):
    # A copy, since setuptools would also pack whatever an earlier build had listed.
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    shutil.copytree(ROOT / "hf_genome", source / "hf_genome", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    python("-m", "build", "--no-isolation", source)
    [wheel] = source.glob("dist/*.whl")
    files = {str(path.relative_to(source)) for path in source.glob("hf_genome/**/*") if path.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == files

    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    (site / "sitecustomize.py").write_text(CONFINEMENT)
    shutil.copytree(ROOT / "examples", work)
    user = {"cwd": work, "env": os.environ | {"PYTHONPATH": str(site), "HF_HOME": str(tmp_path / "cache")}}
    command = site / "bin/hf-genome"

    python(command, "run", "reads.pod5", "--reference", "genome.fa", "--max-reads", "2", "-o", "out", **user)
    assert json.loads((work / "out/summary.json").read_text())["reads_called"] == 2
    assert (work / "out/methylation.bed").stat().st_size
    assert "<img" in (work / "out/report.html").read_text()

    python(command, "publish", "rockfish-tiny", "-o", "published", **user)
    assert python("-c", LOADING, **user).strip() == str(site / "hf_genome/models/rockfish/modeling.py")
