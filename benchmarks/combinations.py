"""The test of combined features, on many more seeds."""

import argparse
import logging
import tempfile
import traceback
import warnings
from pathlib import Path

from threadpoolctl import threadpool_limits

from harness import combinations


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--first", type=int, default=0)
    arguments.add_argument("--seeds", type=int, default=1000)
    options = arguments.parse_args()
    threadpool_limits(1)
    logging.disable()
    warnings.simplefilter("ignore", UserWarning)
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        models = combinations.make_models(Path(folder))
        for seed in range(options.first, options.first + options.seeds):
            try:
                with tempfile.TemporaryDirectory() as own:
                    combinations.run(seed, models, Path(own))
            except Exception:
                failed.append(seed)
                print(f"seed {seed}\n{traceback.format_exc(-2)}", flush=True)
    print(f"{options.seeds - len(failed)} of {options.seeds} seeds passed")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
