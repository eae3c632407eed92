"""How much memory this process may use."""

import os
from collections.abc import Iterator
from pathlib import Path

# By the controllers' field of /proc/self/cgroup, which version 2 leaves empty.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def usable_memory(root: Path = Path("/")) -> int:
    """In bytes: the machine's, or less under the limit of a container or a cluster job."""
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *_cgroup_limits(root)])


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Slurm sets its limit on the job, a few levels above the task's own group."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controller, group = line.split(":", 2)
        if controller in _LIMIT_FILES:
            own = Path(group.lstrip("/"))
            for level in own, *own.parents:
                limit = _read(root / "sys/fs/cgroup" / controller / level / _LIMIT_FILES[controller])
                if limit.isdigit():
                    yield int(limit)


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
