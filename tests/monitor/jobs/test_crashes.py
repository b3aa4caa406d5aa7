import pytest

from harness.commands import assert_same
from harness.crashes import PART, SOURCES, Trial


@pytest.mark.long
def test_kills_under_load_change_nothing(tmp_path, model):
    calm = Trial(tmp_path / "calm", model, 80).run(kills=0)
    assert_same(Trial(tmp_path / "killed", model, 80).run(kills=3), calm)
    for source in SOURCES:
        assert calm[source]["accepted"] == 80 * PART * 99 // 100
        kinds = {key for key, n in calm[source]["alerts_total"].items() if n}
        assert all(any(kind in key for key in kinds) for kind in ("shift", "change", "misfit"))
