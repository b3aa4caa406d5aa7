"""Times the peers: speed.py METHOD INPUTS.npz

It runs in their own environment, and prints the least seconds for `fit` and for `predict`.
"""

import json
import sys
import time
import warnings

import numpy as np
from estimate import fitted

NAMES = {
    "GPACC": {"quapy": "PACC", "mlquantify": "counting.GPACC"},
    "EMQ": {"quapy": "EMQ", "mlquantify": "likelihood.EMQ"},
}


def seconds(peer: str, name: str, data: dict) -> list[float]:
    start = time.process_time()
    predict = fitted(peer, name, data["reference"], data["labels"])
    middle = time.process_time()
    predict(data["window"])
    return [middle - start, time.process_time() - middle]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    inputs = dict(np.load(sys.argv[2]))
    turns = [seconds(*named, inputs) for named in NAMES[sys.argv[1]].items() for _ in range(5)]
    print(json.dumps(np.min(turns, axis=0).tolist()))
