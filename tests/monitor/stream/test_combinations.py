import numpy as np
import pytest

from harness import changes, combinations, operations
from monitor._base.clock import SYSTEM
from monitor._config.stream import AuditConfig, StreamConfig, WindowConfig
from monitor._jobs import update
from monitor._periods.book import Periods
from monitor._periods.ledger import Ledger
from monitor._stream import restore

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return combinations.make_models(tmp_path_factory.mktemp("models"))


@pytest.mark.parametrize(
    "seed", [x if x in (1, 2) else pytest.param(x, marks=pytest.mark.long) for x in range(10)]
)
def test_any_mix_of_features_agrees_with_keeping_every_record(tmp_path, models, seed):
    combinations.run(seed, models, tmp_path)


@pytest.fixture(scope="module")
def models_by_classes(tmp_path_factory):
    return changes.make_models(tmp_path_factory.mktemp("models"))


@pytest.mark.parametrize(
    "seed", [x if x in (1, 2) else pytest.param(x, marks=pytest.mark.long) for x in range(16)]
)
def test_no_operation_loses_a_label_or_changes_a_final_figure(tmp_path, models_by_classes, seed):
    operations.run(seed, models_by_classes, tmp_path)


def test_operations_change_every_key():
    drawn = changes.LASTING.keys() | changes.BRIEF.keys()
    keys = StreamConfig.model_fields.keys() - {"window", "sink", "tokens"}
    keys |= {f"window.{key}" for key in WindowConfig.model_fields}
    keys |= {f"audit.{key}" for key in AuditConfig.model_fields}
    assert keys | {"sink.prefix"} == drawn


def drop_late_records(patch):
    patch.setattr(Periods, "take_records", lambda _, ts: np.zeros(len(ts), dtype=bool))


def delete_labels_with_a_change(patch):
    start_afresh = restore._start_afresh

    def with_loss(pipeline, store, new, old):
        store.db.execute("update review set label_row = null")
        store.db.execute("delete from label_rows")
        start_afresh(pipeline, store, new, old)

    patch.setattr(restore, "_start_afresh", with_loss)


def revise_final_periods(patch):
    def every_period(ledger, days):
        return {(x.kind, x.first) for day in days for x in ledger.holding(day)}

    patch.setattr(Ledger, "_unfinished_with", every_period)


def expire_before_reading(patch):
    read = update._read

    def by_the_clock(session, *others):
        session.pipeline.engine.labels.expire(SYSTEM.now(), SYSTEM.now())
        return read(session, *others)

    patch.setattr(update, "_read", by_the_clock)


@pytest.mark.long
@pytest.mark.parametrize(
    "fault",
    [drop_late_records, delete_labels_with_a_change, revise_final_periods, expire_before_reading],
)
def test_the_operations_find_a_fault_that_is_put_in(
    tmp_path, models_by_classes, fault, monkeypatch
):
    def run_some():
        for seed in range(16):
            (folder := tmp_path / str(seed)).mkdir()
            operations.run(seed, models_by_classes, folder)

    fault(monkeypatch)
    with pytest.raises((AssertionError, KeyError)):
        run_some()
