import numpy as np
import pytest

from mlquantify.counting import ACC, GACC, GPACC
from mlquantify.matching import WMM, Blend, DyS
from mlquantify.solvers import PastDrift
from tests.support.data import draw, drifted


@pytest.mark.parametrize("mix", [(0.8, 0.2), (0.5, 0.3, 0.2)])
def test_it_is_wmm_while_only_the_mix_changes_and_stays_right_when_the_inputs_move(mix):
    reference = draw(6000, mix, separation=1.0)
    blend, wmm = (q.fit_outputs(reference.proba, reference.labels) for q in (Blend(), WMM()))
    moved = draw(3000, mix[::-1], seed=1, separation=1.0).proba
    assert blend.interval(blend.tally(moved)) == wmm.interval(wmm.tally(moved))
    data, last = drifted(3000, mix, seed=2), len(mix) - 1
    truth = np.mean(data.labels == last)
    assert abs(blend.aggregate(data.proba)[last] - truth) < 0.04
    assert abs(wmm.aggregate(data.proba)[last] - truth) > 0.1
    low, high = blend.interval(blend.tally(data.proba))[last]
    assert low < truth < high


def test_with_hard_predictions_the_interval_holds_under_either_kind_of_change():
    reference = draw(6000, separation=1.0)
    q = Blend().fit_outputs(reference.proba.argmax(axis=1), reference.labels)
    for data in (draw(3000, (0.4, 0.6), seed=1, separation=1.0), drifted(3000, seed=2)):
        low, high = q.interval(q.tally(data.proba.argmax(axis=1)))[1]
        assert low < data.labels.mean() < high


def test_only_an_order_of_time_teaches_it_how_the_stream_drifts():
    """The scores swing from day to day, and the truth does not follow."""
    days = [draw(600, seed=day, separation=1.0, bias=np.sin(day)) for day in range(10)]
    proba, labels = (np.concatenate([getattr(d, x) for d in days]) for x in ("proba", "labels"))

    def past(order):
        return Blend().fit_outputs(proba[order], labels[order]).solver_.past

    assert past(slice(None)).slope < 0.3
    assert past(slice(None)).drift > 0
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_score_in_halves = np.lexsort((proba[:, 1], shuffled % 2))
    for order in (shuffled, np.argsort(labels), np.argsort(-proba[:, 1]), by_score_in_halves):
        assert past(order) == PastDrift()


@pytest.mark.parametrize("method", [GACC, GPACC, ACC, DyS, WMM, Blend])
def test_weights_undo_a_reference_that_was_sampled_by_score(method):
    data, window = draw(200_000, (0.95, 0.05)), draw(20_000, (0.9, 0.1), seed=1)
    chance = np.where(data.proba[:, 1] > 0.5, 0.2, 0.02)
    kept = np.random.default_rng(5).random(len(chance)) < chance
    errors = [
        method()
        .fit_outputs(data.proba[kept], data.labels[kept], None, w)
        .aggregate(window.proba)[1]
        - window.labels.mean()
        for w in (1 / chance[kept], None)
    ]
    assert abs(errors[0]) < 0.01
    assert abs(errors[1]) > 0.01 or method is Blend  # which takes the sampling for drift


def test_a_weighted_references_intervals_rest_on_its_effective_size():
    data, held = draw(100_000, (0.9, 0.1)), []
    chance = np.where(data.proba[:, 1] > 0.5, 0.1, 0.005)
    window = draw(100_000, (0.6, 0.4), seed=1)
    for kept in np.random.default_rng(7).random((60, len(chance))) < chance:
        q = GPACC(solver="exact").fit_outputs(
            data.proba[kept], data.labels[kept], None, 1 / chance[kept]
        )
        low, high = q.interval(q.tally(window.proba))[1]
        held.append(low < window.labels.mean() < high)
    assert np.mean(held) > 0.85
    with pytest.raises(ValueError, match="sample_weight"):
        GPACC().fit_outputs([0.2, 0.8], [0, 1], sample_weight=[1, -1])
