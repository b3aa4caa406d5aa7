"""What ``init`` learns from a sample of the stream."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from logging import WARNING
from pathlib import Path
from typing import Any, Self

import numpy as np

from mlquantify.typing import Floats
from monitor._base.errors import InputError
from monitor._base.logs import log
from monitor._config.stream import NATIVE
from monitor._data.batch import Batch
from monitor._data.evidence import Evidence
from monitor._data.faults import Fates
from monitor._data.figures import Figures
from monitor._data.rows import WHOLE
from monitor._jobs.replay import Replay
from monitor._model.model import Model
from monitor._plan.usual_mix import differ, mix_text
from monitor._read import questions
from monitor._stream.intake import Decoded

_MOST_SURVEYED = 3_000_000
_LEAST_LABELS = 30
# Labelled records whose mean score is this many standard errors from the sample's are not random.
_NOT_RANDOM = 4


@dataclass(frozen=True, eq=False)
class TrafficSample:
    settings: dict[str, Any]
    """The settings with which it was read."""
    records: Batch
    window: Figures
    """Its estimates, as one window."""

    @classmethod
    def read(
        cls,
        path: Path | str,
        model: Path | None,
        settings: dict[str, Any],
        encoding: str | None,
        is_ordered: bool,
    ) -> Self:
        parts = []

        def take(decoded: Decoded) -> Fates:
            parts.append(decoded.batch)
            return run.pipeline.intake.take(decoded)

        try:
            run = Replay(path, model, True, window="all", kinds=(), encoding=encoding, **settings)
            run.read(take, at_most=_MOST_SURVEYED)
            run.pipeline.intake.finish()
            run.conclude()
        except InputError as error:
            error.args = (re.sub("--(field|scores|format|records-at)", r"--sample-\1", str(error)),)
            raise
        assert run.reading is not None
        columns = run.reading.columns
        notation = run.reading.notations.get(columns.weight or "")
        if not is_ordered and run.has_lists:
            _ask_for_order(run.plan.model.schema.scored)
        unusual = {field: key for field, key in columns.unusual().items() if field != "label"}
        unusual = {} if "metric" in settings else unusual
        detected = {
            "format": None if run.format == NATIVE else run.format,
            "fields": {**unusual, **settings["fields"]},
            "time_format": run.pipeline.intake.decoder.times.format,
            "thousands": settings["thousands"] or (notation and notation.thousands),
        }
        assert run.pipeline.engine.latest
        return cls(detected, Batch.joined(parts), run.pipeline.engine.latest)

    @property
    def labels(self) -> int:
        return int(self.records.input("label")[1].sum())

    def labelled_mix(self, model: Model) -> Floats | None:
        """The mix of its own labels, if they are a random sample and plainly not the model's."""
        if (labelled := self._labels(len(model.classes))) is None:
            return None
        shares, error = labelled
        nearest = np.clip(model.mix, shares - 2 * error, shares + 2 * error)
        return shares if differ(nearest, model.mix) else None

    def _labels(self, k: int) -> tuple[Floats, Floats] | None:
        """Each class's share of the labels, and its standard error."""
        records = self.records
        if records.label is None:
            return None
        labelled = records[(records.label >= 0) & (records.mass > 0)]
        assert labelled.label is not None
        # A column that repeats the prediction is no truth.
        if len(labelled) < _LEAST_LABELS or (labelled.label == labelled.pred).all():
            return None
        weights = labelled.mass / labelled.mass.sum()
        label_weight = weights @ weights
        scores = records.scores(k)
        gap = weights @ labelled.scores(k) - np.average(scores, axis=0, weights=records.amounts)
        if (np.abs(gap) > _NOT_RANDOM * np.sqrt(label_weight) * scores.std(axis=0) + 1e-9).any():
            return None
        # Half an imagined label keeps a class that has none from a share of 0.
        shares = np.maximum(np.bincount(labelled.label, weights, k), label_weight / 2)
        shares /= shares.sum()
        larger = np.maximum(shares * (1 - shares), label_weight)
        return shares, np.sqrt(larger * label_weight)

    def suspected_mix(self, model: Model) -> Floats | None:
        """What the scores would mean if only the mix differed from the model's, where that is
        plainly another mix and no label settles it. It says so in the log."""
        estimates = self.window.estimates
        usable = [estimates[key] for key in ("wmm", "gacc") if key in estimates]
        estimate = next((x for x in usable if x.solved[WHOLE]), None)
        if estimate is None or estimate.bounds is None or self._labels_settle(model):
            return None
        lower, upper = estimate.bounds[WHOLE].T
        if not differ(np.clip(model.mix, lower, upper), model.mix):
            return None
        shares = estimate.shares[WHOLE]
        shares = np.maximum(shares, upper / 4)  # a class that is not in the sample may yet come
        shares /= shares.sum()
        amount = f" by {model.weight_by}" if model.weight_by else ""
        suggested = mix_text(model.classes, shares)
        seen = f"suggest {suggested}"
        option = f"the mix of ordinary traffic{amount}, such as --mix {suggested}"
        if self.window.evidence[WHOLE] == Evidence.DRIFTED:
            shares = self.window.headline(WHOLE)[0]
            seen = "are far from that. They have also drifted, so they do not say what it should be"
            option = f"--mix and each class's share of ordinary traffic{amount}"
        message = (
            f"the model's mix{amount} is {mix_text(model.classes, model.mix)}, but the sample's "
            f"scores {seen}. If the reference was oversampled by class, delete the config and run "
            f"init again with {option}. Until then the alerts learn their baseline from the stream."
        )
        log(WARNING, "mix", message)
        return shares

    def _labels_settle(self, model: Model) -> bool:
        if (labelled := self._labels(len(model.classes))) is None:
            return False
        shares, error = labelled
        return not differ(shares + 2 * error, shares)


def _ask_for_order(classes: Sequence[str]) -> None:
    """Asks for the order of the sample's lists, unless the reference's classes are sorted, as most
    libraries sort theirs."""
    reference_order = ",".join(classes)
    sorted_order = ",".join(sorted(classes, key=lambda x: (len(x) if x.isdecimal() else 0, x)))
    if reference_order != sorted_order:
        raise questions.order_of_sample(sorted_order, reference_order)
    message = (
        "the sample has lists of scores, and the reference has named columns. The lists are "
        f"taken to be in the order {reference_order}; if not, give --classes."
    )
    log(WARNING, "classes", message)
