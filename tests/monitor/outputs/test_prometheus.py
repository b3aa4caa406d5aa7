import subprocess

import pytest

from harness.commands import assert_same, replay
from harness.data import draw, write_jsonl
from harness.processes import Daemon, Prometheus, program, until
from mlquantify.counting import CC, GACC, GPACC, PCC
from mlquantify.matching import WMM, Blend
from mlquantify.neighbors import PWK


def library_estimates(reference, proba, features):
    methods = {
        "cc": CC(),
        "wmm": WMM(),
        "blend": Blend(),
        "pcc": PCC(),
        "gacc": GACC(solver="exact"),
        "gpacc": GPACC(solver="exact"),
    }
    found = {
        key: q.aggregate(proba, reference.proba, reference.labels) for key, q in methods.items()
    }
    found["pwk"] = PWK().fit(reference.features, reference.labels).predict(features)
    return {k: dict(zip(reference.classes, s.values(), strict=True)) for k, s in found.items()}


@pytest.mark.long
def test_promql_replay_and_the_library_agree(tmp_path, model, reference):
    data = draw(3000, (0.55, 0.45), seed=3)
    records = data.records("proba", "features", region=['a"b\n', "<eu>", "=1+1"] * 1000)
    stream = {"model": model, "window": {"size": 1000, "step": 500}, "segment_by": ["region"]}
    with Daemon(tmp_path, {"mail": stream}) as daemon, Prometheus(tmp_path, daemon.url) as server:
        daemon.post(records)
        page = daemon.get("/metrics").content
        lint = subprocess.run(
            [program("promtool"), "check", "metrics"], input=page, capture_output=True
        )
        assert (lint.returncode, lint.stdout + lint.stderr) == (0, b"")
        scraped = {}
        for series in until(lambda: server.query('prevalence_estimate_ratio{stream="mail"}')):
            labels = series["metric"]
            scraped.setdefault(labels["method"], {})[labels["class"]] = float(series["value"][1])
        (upper,) = server.query('prevalence_upper_ratio{method="wmm",class="spam"}')
        regions = {s["metric"]["region"] for s in server.query("prevalence_segment_window_records")}
    assert regions == {'a"b\n', "<eu>", "=1+1"}
    replayed = replay(write_jsonl(tmp_path / "s", records), model, 1000, "--step", 500).windows
    assert_same(float(upper["value"][1]), replayed[-1]["intervals"]["wmm"]["spam"][1])
    assert_same(scraped, replayed[-1]["estimates"])
    alone = library_estimates(reference, data.proba[2000:], data.features[2000:])
    # The monitor's blend has also learnt from the earlier windows.
    assert scraped.pop("blend") == pytest.approx(alone.pop("blend"), abs=0.01)
    assert_same(scraped, alone)
