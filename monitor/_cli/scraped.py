"""What ``init`` learns from a metric."""

from logging import WARNING
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from monitor._base.clock import DAY, SYSTEM, rfc3339
from monitor._base.errors import InputError
from monitor._base.logs import log
from monitor._cli.sample import TrafficSample
from monitor._config.prometheus import PrometheusSource
from monitor._data.rows import WHOLE
from monitor._model.model import Model
from monitor._plan.options import as_option_error
from monitor._read.prometheus.meaning import bounds_of, label_of_classes
from monitor._read.prometheus.scrapes import NoRecords, recent_counts

_SAMPLED = 15 * DAY
"""Enough to show a weekly cycle."""
_PLAINLY_NEARER = 0.1


class ScrapedMetric:
    def __init__(self, url: str, **keys: Any) -> None:
        """``keys`` are those of the source."""
        self.source = {"type": "prometheus", "url": url} | {k: v for k, v in keys.items() if v}
        try:
            source = PrometheusSource.model_validate(self.source)
        except ValidationError as error:
            raise as_option_error(error, PrometheusSource) from None
        self._recent = recent_counts(source, SYSTEM.now())
        self.newest = max(int(x.times[-1]) for x in self._recent)
        self.buckets = bounds_of(self._recent) or "none"
        if self.buckets == "none" and self._recent[0].kind != "counter":
            raise InputError(f"{source.metric} has no bounds yet. Try again when it has records.")

    @property
    def interval(self) -> int:
        """The usual time between two scrapes."""
        gaps = np.concatenate([np.diff(x.times) for x in self._recent])
        return int(np.median(gaps)) if len(gaps) else 0

    def sample(self, path: Path, model: Model, settings: dict[str, Any]) -> TrafficSample | None:
        """Its latest records, if it has any. It first finds the label that names the classes."""
        if label := self.source.get("class_label") or label_of_classes(self._recent, model.schema):
            self.source["class_label"] = label
        options = {key: value for key, value in self.source.items() if key not in ("type", "url")}
        options["from_"] = rfc3339(min(SYSTEM.now() - _SAMPLED, int(self._recent[0].times[0])))
        try:
            sample = TrafficSample.read(self.source["url"], path, settings | options, None, True)
        except NoRecords:
            return None
        _doubt_positive(sample, model)
        return sample


def _doubt_positive(sample: TrafficSample, model: Model) -> None:
    means = sample.window.estimates.get("pcc")
    if not (means and model.schema.positive and model.schema.buckets):
        return
    shares = means.shares[WHOLE]
    if abs(shares[0] - model.mix[0]) > abs(shares[1] - model.mix[0]) + _PLAINLY_NEARER:
        (other,) = set(model.classes) - {model.schema.positive}
        message = (
            f"the histogram looks like the scores of {other!r}. If it holds those, delete the "
            "config, and run init again with that class as --positive."
        )
        log(WARNING, "positive", message)
