"""The tests of combined features and of operations, on many more seeds."""

import argparse
import logging
import tempfile
import traceback
import warnings
from pathlib import Path

from threadpoolctl import threadpool_limits

from harness import changes, combinations, operations

KINDS = {
    "features": (combinations.make_models, combinations.run),
    "operations": (changes.make_models, operations.run),
}


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--first", type=int, default=0)
    arguments.add_argument("--seeds", type=int, default=500)
    arguments.add_argument("--only", choices=KINDS)
    options = arguments.parse_args()
    threadpool_limits(1)
    logging.disable()
    warnings.simplefilter("ignore", UserWarning)
    seeds = range(options.first, options.first + options.seeds)
    failures = [failures_of(kind, seeds) for kind in ([options.only] if options.only else KINDS)]
    raise SystemExit(any(failures))


def failures_of(kind: str, seeds: range) -> int:
    make_models, run = KINDS[kind]
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        models = make_models(Path(folder))
        for seed in seeds:
            try:
                with tempfile.TemporaryDirectory() as own:
                    run(seed, models, Path(own))
            except Exception:
                failures += 1
                print(f"seed {seed}\n{traceback.format_exc(-3)}", flush=True)
    print(f"{kind}: {len(seeds) - failures} of {len(seeds)} seeds passed")
    return failures


if __name__ == "__main__":
    main()
