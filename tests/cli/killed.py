"""Runs commands again and again until they finish, with SIGKILL at a random moment of each try.

It forks for each, since importing takes far longer than they do. It prints how often each was killed.
"""

import itertools
import json
import os
import random
import signal
import sys
import threading

from hf_genome.cli.main import app
from hf_genome.inference import work

MOST_STEPS = 50


def run(line):
    app(line, standalone_mode=False)


def die_at(step, delay):
    """`delay` seconds after that many renames and removals, which is where a job's state changes."""
    steps = itertools.count()

    def watch(event, _):
        if event in ("os.rename", "os.remove", "os.rmdir") and next(steps) == step:
            timer = threading.Timer(delay, os.kill, [os.getpid(), signal.SIGKILL])
            timer.start() if delay else timer.run()

    sys.addaudithook(watch)


def kills_until_finished(line, choices):
    kills = 0
    while True:
        moment = choices.randrange(MOST_STEPS), choices.choice([0, choices.random() / 100])
        if not (child := os.fork()):
            die_at(*moment)
            run(line + ["--resume"] * (kills > 0))
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code != -signal.SIGKILL:
            return kills if code == 0 else sys.exit(f"{line} failed after {kills} kills")
        kills += 1


if __name__ == "__main__":
    warm_up, *lines = json.loads(sys.argv[1])
    run(warm_up)
    work.SAVING_SECONDS, choices = (0, 0), random.Random(0)
    print(json.dumps([kills_until_finished(line, choices) for line in lines]))
