"""Compiles a launcher's Triton kernels for real GPUs on a machine that has none.

The interpreter accepts code that the compiler rejects, and knows nothing of registers or shared memory.
Triton chooses between the two when it is imported, so the compiling happens in a process of its own.
"""

import os
import pkgutil
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
SHARED_BYTES_PER_BLOCK = {80: 163 * 1024, 90: 227 * 1024}


def assert_compiles_without_spills(launcher: str) -> str:
    """Compile, for sm_80 and sm_90, every kernel that `launcher` ("module:function") would launch.

    The function takes no arguments and calls real launchers on small CPU tensors. Nothing is run, so outputs
    stay uninitialised. Triton specialises on integers that are 1 or a multiple of 16: choose sizes and
    strides that are in the same class as real ones. Returns a line of resource use for each compiled kernel.
    """
    pytest.importorskip("triton")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    result = subprocess.run(
        [sys.executable, "-m", "tests.kernels.ahead_of_time", launcher],
        cwd=REPOSITORY,
        env=environment,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise AssertionError(result.stdout + result.stderr)
    return result.stdout


class _AbsentGpu:
    """As much of a Triton driver as compiling needs."""

    architecture = 0

    def get_current_device(self):
        return self.architecture  # Triton keeps a compiler and a cache for each device.

    def get_current_stream(self, device):
        return None

    def get_current_target(self):
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", self.architecture, 32)


def _compile_launches(launch):
    """Call `launch`, and return the distinct compiled kernels in place of running them."""
    import triton

    gpu = _AbsentGpu()
    triton.runtime.driver.set_active(gpu)
    run = triton.JITFunction.run
    kernels = {}

    def compile_only(function, *args, grid, warmup, **kwargs):
        for architecture in SHARED_BYTES_PER_BLOCK:
            gpu.architecture = architecture
            kernel = run(function, *args, grid=grid, warmup=True, **kwargs)
            kernels[kernel.hash] = kernel

    triton.JITFunction.run = compile_only
    launch()
    return list(kernels.values())


def _registers_and_stack_bytes(kernel):
    import triton

    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin.name]
        usage = subprocess.check_output(command, text=True)
    return map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())


def _describe(kernel):
    names = kernel.src.fn.arg_names
    types = sorted({kind for kind in kernel.src.signature.values() if str(kind).startswith("*")})
    constants = [f"{names[path[0]]}={value}" for path, value in kernel.src.constants.items()]
    options = [f"num_warps={kernel.metadata.num_warps}", f"num_stages={kernel.metadata.num_stages}"]
    return f"sm_{kernel.metadata.target.arch} {kernel.name}({', '.join(types + constants + options)})"


def main(launcher):
    kernels = _compile_launches(pkgutil.resolve_name(launcher))
    problems = [] if kernels else [f"{launcher} launched no kernel"]
    for kernel in kernels:
        name, shared = _describe(kernel), kernel.metadata.shared
        registers, stack = _registers_and_stack_bytes(kernel)
        print(f"{name}: {registers} registers, {shared} bytes of shared memory")
        if stack:
            problems.append(f"{name} spills {stack} bytes")
        if shared > SHARED_BYTES_PER_BLOCK[kernel.metadata.target.arch]:
            problems.append(f"{name} needs more shared memory than the card has")
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main(sys.argv[1])
