"""Runs several recipes as scripts under one launch, since importing takes far longer than they do."""

import gc
import json
import runpy
import sys

from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from tests.cli.hub_user import refuse_other_hosts


def wait_with_no_wrapper_left():
    """A wrapper that outlives the group deadlocks about one run in ten as it ends."""
    assert DistributedDataParallel not in map(type, gc.get_objects())
    distributed.barrier()
    ended.append(sys.argv)


if __name__ == "__main__":
    sys.addaudithook(refuse_other_hosts)
    commands, ended = json.loads(sys.argv[1]), []
    destroy, distributed.destroy_process_group = distributed.destroy_process_group, wait_with_no_wrapper_left
    for command in commands:
        sys.argv = command
        runpy.run_path(command[0], run_name="__main__")
    assert ended == commands
    destroy()
