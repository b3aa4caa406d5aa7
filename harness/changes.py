"""A change to each key of a stream's config. Keys in a section are written with a dot."""

import copy

import monitor
from harness.data import draw

LASTING = {
    "window.size": ["12h", 150],
    "window.step": ["6h"],
    "window.lateness": ["2h"],
    "window.min_records": [20],
    "window.max_age": ["30d"],
    "window.max_future": ["2h"],
    "model_version": ["v2"],
    "dead_letter": ["dead.jsonl"],
    "sink.prefix": ["other_"],
    "unique_ids": [True, {"with_time": True}],
    "fields": [{"id": "id"}],
    "timezone": ["Asia/Kolkata", "America/Los_Angeles"],
    "time_format": ["epoch"],
    "decimal": ["."],
    "thousands": [","],
    "methods": [["pcc", "wmm", "blend"]],
    "confidence": [0.9],
    "segment_by": [["region"], ["region", "shelf"]],
    "max_segments": [2],
    "segment_metrics": [{"methods": ["pcc"]}],
    "metric_labels": [{"team": "mail"}],
    "alerts": [{"baseline": "learn"}, {"kinds": ["shift"], "tolerance": 0.02}],
    "weight_by": ["amount"],
    "periods": [["day"], ["week", "month"], []],
    "settle": ["20d"],
    "week_start": ["sunday"],
    "audit": [False],
    "audit.review": [{"budget": 15}, {"budget": 40, "carry": ["region"]}],
    "audit.reviewers": [{"ann": {}, "bob": {"gold": True}}, {"ann": {"gold": True}}],
    "audit.lead": ["cy"],
    "audit.min_labels": [15],
    "audit.trust_labels": [True],
    "audit.retention": ["10d"],
    "audit.max_records": [50_000],
    "audit.max_labels": [2000],
    "audit.fields": [{"id": "id"}],
    "source": [],
    "audit.source": [],
    "model": [],
}
"""Input goes on under these. The values of the last three depend on the stream."""

BRIEF = {
    "format": {"format": "mlflow"},
    "records_at": {"records_at": "items"},
    "answer": {"answer": "verdict"},
    "audit.answer": {"audit.answer": "verdict"},
    "window.idle_timeout": {"window.size": "1d", "window.idle_timeout": "1h"},
    "scores": {"scores": "percent"},
    "models": {},
    "classes": {"model": None, "methods": None, "classes": ["a", "b"]},
    "positive": {"model": None, "methods": None, "classes": ["a", "b"], "positive": "a"},
    **{
        key: {"model": None, "methods": None, "classes": ["a", "b"], "multi_label": True} | more
        for key, more in {
            "multi_label": {},
            "missing_score": {"missing_score": "low"},
            "missing_label": {"missing_label": "none"},
        }.items()
    },
}
"""These are undone before any input comes, which they would misread."""


def changed(settings, changes):
    settings = copy.deepcopy(settings)
    for key, value in changes.items():
        section, _, name = key.rpartition(".")
        if not section:
            settings[name] = value
        elif settings[section]:
            settings[section][name] = value
    return settings


def scores_of(classes, spam):
    """A record's, by name, for a stream with these classes or labels."""
    if "ham" not in classes:
        return {name: spam ** (1 + 2 * (name != "spam")) for name in classes}
    return {name: spam if name == "spam" else (1 - spam) / (len(classes) - 1) for name in classes}


def make_models(folder):
    """By their classes, for single-label and for multi-label streams. Each has a refit."""
    kinds = {
        False: [("ham", "spam"), ("spam", "ham"), ("ham", "spam", "scam")],
        True: [("twin", "spam"), ("spam", "twin", "third"), ("spam", "third")],
    }
    models = {False: {}, True: {}}
    for is_multi_label, choices in kinds.items():
        for classes, seed in ((classes, seed) for classes in choices for seed in range(2)):
            data = draw(900, seed=seed)
            rows = []
            for i, (spam, is_spam) in enumerate(zip(data.proba[:, 1], data.labels, strict=True)):
                other = "scam" if "scam" in classes and i % 2 else "ham"
                truth = {"labels": list(classes) if is_spam else []}
                truth = truth if is_multi_label else {"label": "spam" if is_spam else other}
                rows.append({"proba": scores_of(classes, float(spam)), **truth})
            path = folder / f"{'-'.join(classes)}-{seed}.model"
            monitor.fit(rows, path, classes=list(classes), multi_label=is_multi_label)
            models[is_multi_label][str(path)] = classes
    return models
