"""The tidy table has the same cells as CSV, as a DataFrame and as rows."""

import io

import pandas as pd
import pytest

import monitor
from harness.commands import cli
from harness.data import START, draw, write_csv

REGIONS = ["eu", "=1+1", 'a "b", c', "two\nlines", "é"]


@pytest.mark.parametrize("options", [{"window": "1h"}, {"period": "day", "audit": 0.2}])
def test_csv_and_a_data_frame_have_what_the_json_has(model, tmp_path, options):
    data = draw(3000, (0.5, 0.5))
    log = data.table(ts=[START + 40 * i for i in range(3000)], region=REGIONS * 600)
    path = write_csv(tmp_path / "log.csv", log)
    flags = [f"--{name}={value}" for name, value in options.items()]
    text = cli("replay", path, "--model", model, "--segment-by=region", "--output=csv", *flags).out
    table = pd.read_csv(io.StringIO(text), float_precision="round_trip")
    result = monitor.replay(path, model, segment_by="region", **options)
    expected = [
        (window["segment"].get("region", ""), method, name, share)
        for window in result.windows
        for method, shares in window["estimates"].items()
        for name, share in shares.items()
    ]
    assert "'=1+1" in set(table.region)
    for frame in (table.replace("'=1+1", "=1+1"), result.to_pandas()):
        cells = frame.fillna({"region": ""})[["region", "method", "class", "estimate"]]
        assert list(cells.itertuples(index=False, name=None)) == expected
