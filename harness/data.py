"""Made-up classifier outputs, and files that hold them."""

import csv
import json
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

CLASSES = ("ham", "spam", "scam")
START = 1_735_689_600  # 2025-01-01T00:00:00Z


@dataclass
class Outputs:
    labels: np.ndarray
    proba: np.ndarray
    features: np.ndarray
    classes: tuple

    def records(self, *fields, **columns):
        known = {
            "proba": self.proba.tolist(),
            "features": self.features.tolist(),
            "label": [self.classes[c] for c in self.labels],
            "pred": [self.classes[c] for c in self.proba.argmax(axis=1)],
        }
        chosen = {name: known[name] for name in fields or ["proba"]} | columns
        return [dict(zip(chosen, row, strict=True)) for row in zip(*chosen.values(), strict=True)]

    def table(self, features=False, **columns):
        found = {"label": [self.classes[c] for c in self.labels]}
        found |= {f"proba_{c}": self.proba[:, i].tolist() for i, c in enumerate(self.classes)}
        if features:
            found |= {f"x_{i}": x.tolist() for i, x in enumerate(self.features.T)}
        return found | columns


def draw(n, mix=(0.8, 0.2), seed=0, separation=2.0, bias=0.0, classes=None):
    """Gaussian classes, scored by the best classifier for an even mix."""
    rng = np.random.default_rng(seed)
    k = len(mix)
    labels = rng.choice(k, n, p=mix)
    features = rng.normal(size=(n, k)) + separation * np.eye(k)[labels]
    proba = softmax(separation * features + bias * (np.arange(k) == k - 1), axis=1)
    names = classes or (CLASSES[:k] if k <= len(CLASSES) else tuple(map(str, range(k))))
    return Outputs(labels, proba, features, names)


def drifted(n, mix=(0.8, 0.2), seed=0, lean=8.0, separation=1.0):
    """Records near the boundary become commoner. What a score means stays the same."""
    data = draw(10 * n, mix, seed, separation)
    rng = np.random.default_rng(seed)
    chance = np.exp(-lean * (data.proba[:, -1] - 0.6) ** 2)
    rows = rng.choice(10 * n, n, p=chance / chance.sum())
    return Outputs(data.labels[rows], data.proba[rows], data.features[rows], data.classes)


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def write_jsonl(path, records):
    path.write_text(jsonl(records))
    return path


def write_csv(path, columns, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, **dialect)
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
    return path
