"""PPI++ from the PyPI package ppi-python, on the cases in a pickle."""

import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
from ppi_py import ppi_mean_ci

warnings.simplefilter("ignore")
path = Path(sys.argv[1])
bounds = [np.ravel(ppi_mean_ci(*case, alpha=0.05)) for case in pickle.loads(path.read_bytes())]
path.write_bytes(pickle.dumps([[float(x) for x in pair] for pair in bounds]))
