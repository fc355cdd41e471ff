"""The long fault test: python -m benchmarks.faults [--faults 200] [--seed N]"""

import argparse
import json
import os
import random
import shutil
import tempfile
from functools import partial
from pathlib import Path

from tests.aggregator.faults import run_faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--nodes", type=int, choices=[1, 3], default=3, help="NATS servers")
    parser.add_argument(
        "--trace",
        action=argparse.BooleanOptionalAction,
        default=os.geteuid() == 0,
        help="add a real collector, which needs root",
    )
    options = parser.parse_args()
    directory = Path(tempfile.mkdtemp(prefix="stallscope-faults-"))
    say = partial(print, flush=True)
    say(f"seed {options.seed}; logs and store stay in {directory} if it fails")
    results = run_faults(directory, options.seed, options.faults, options.nodes, options.trace, say=say)
    say(json.dumps(results))
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
