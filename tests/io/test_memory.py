import psutil
import pytest

from hf_genome.io.memory import usable_memory

LAYOUTS = {
    "Slurm, version 2": (
        "0::/slurm/job/task",
        {"slurm/job/memory.max": 4096, "slurm/job/task/memory.max": "max"},
    ),
    "Docker, version 2": ("0::/", {"memory.max": 4096}),
    "Docker, version 1": ("5:cpu:/\n4:memory:/docker/1f\n0::/", {"memory/memory.limit_in_bytes": 4096}),
    "Slurm, version 1": (
        "4:memory:/job",
        {"memory/memory.limit_in_bytes": 2**63 - 4096, "memory/job/memory.limit_in_bytes": 4096},
    ),
}


@pytest.mark.parametrize(("groups", "limits"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_jobs_limit_counts(tmp_path, groups, limits):
    files = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{name}": own for name, own in limits.items()}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert usable_memory(tmp_path) == 4096


def test_without_cgroups_it_is_the_machines(tmp_path):
    assert usable_memory(tmp_path) == psutil.virtual_memory().total
