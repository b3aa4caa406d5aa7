"""The model file: a zip of ``model.json`` and ``.npy`` arrays. It holds data only."""

import hashlib
import io
import json
import os
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mlquantify._binary import Rates
from mlquantify._calibration import Recalibration
from mlquantify._linear import LinearSolver, MeanSolver
from mlquantify._moments import Moments
from mlquantify._representations import Exceedances, OneHot, Posteriors
from mlquantify._signal import ShareSignals
from mlquantify.counting._rates import AdjustingSolver, PositiveDecision
from mlquantify.matching._features import ShiftedPosteriors
from mlquantify.matching._mixture import HistogramSolver
from mlquantify.matching._weighted import WeightedSolver
from mlquantify.neighbors._vote import NeighborVote
from mlquantify.typing import Array
from monitor import __version__
from monitor._errors import InputError
from monitor._model.decision import DecisionRule
from monitor._model.model import Method, Model, SegmentReference, Signal
from monitor._model.packing import Packer, unpack
from monitor._records.schema import Schema

FORMAT = "prevalence-monitor model"
VERSION = 1

# These names, and the field names of these classes, are the file format.
_KINDS: dict[str, type] = {
    "model": Model,
    "schema": Schema,
    "method": Method,
    "signal": Signal,
    "segment-reference": SegmentReference,
    "share-signals": ShareSignals,
    "decision-rule": DecisionRule,
    "one-hot": OneHot,
    "posteriors": Posteriors,
    "neighbor-vote": NeighborVote,
    "moments": Moments,
    "mean-solver": MeanSolver,
    "linear-solver": LinearSolver,
    "recalibration": Recalibration,
    "shifted-posteriors": ShiftedPosteriors,
    "weighted-solver": WeightedSolver,
    "positive-decision": PositiveDecision,
    "exceedances": Exceedances,
    "rates": Rates,
    "adjusting-solver": AdjustingSolver,
    "histogram-solver": HistogramSolver,
}
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
)


def save(model: Model, path: Path) -> Model:
    """Replace the file in one step, and return the model with its fingerprint."""
    existing(path)
    packer = Packer(_KINDS)
    packer.pack(model)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "fingerprint": _fingerprint(packer.objects, packer.arrays),
        "arrays": len(packer.arrays),
        "objects": packer.objects,
    }
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr("model.json", json.dumps(header))
                for i, array in enumerate(packer.arrays):
                    with archive.open(f"{i}.npy", "w") as member:
                        np.save(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
    return replace(model, fingerprint=str(header["fingerprint"]))


def load(path: Path) -> Model:
    try:
        content = path.read_bytes()
    except OSError as error:
        hint = "; make one with `prevalence-monitor fit`" if not path.exists() else ""
        raise InputError(f"the model {path} cannot be read: {error.strerror}{hint}") from None
    return parse(content, path)


def parse(content: bytes, path: Path) -> Model:
    if not content.startswith(b"PK"):
        raise InputError(f"{path} is not a model file; `prevalence-monitor fit` makes one")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return _read(archive, path)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"the model {path} is damaged or cut short ({error}); restore it or fit it again"
        ) from None


def existing(path: Path) -> Model | None:
    """The model that saving to ``path`` would replace. Any other file must not be overwritten."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return None
    try:
        return load(path)
    except InputError as error:
        raise InputError(
            f"{error}. It was left as it is: move it away, or choose another output path."
        ) from None


def _read(archive: zipfile.ZipFile, path: Path) -> Model:
    header = json.loads(archive.read("model.json"))
    if header["format"] != FORMAT:
        raise ValueError("it names another format")
    if header["version"] > VERSION:
        raise InputError(
            f"the model {path} has format version {header['version']}, from a newer release "
            f"({header.get('written_by')}); this one reads up to {VERSION}. Upgrade "
            "prevalence-monitor"
        )
    members = (io.BytesIO(archive.read(f"{i}.npy")) for i in range(header["arrays"]))
    arrays = [np.load(member, allow_pickle=False) for member in members]
    if _fingerprint(header["objects"], arrays) != header["fingerprint"]:
        raise ValueError("its contents do not match its fingerprint")
    model: Model = unpack(header["objects"], arrays, _KINDS)
    return replace(model, fingerprint=header["fingerprint"])


def _fingerprint(objects: list[dict[str, Any]], arrays: list[Array]) -> str:
    digest = hashlib.sha256(json.dumps(objects).encode())
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()[:16]
