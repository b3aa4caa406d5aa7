import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

from harness.data import draw, drifted
from mlquantify import Tally
from mlquantify.counting import ACC, GACC, GPACC
from mlquantify.matching import WMM, Blend, DyS
from mlquantify.solvers import BlendStack, PastDrift, SharedWeightsSolver


@pytest.mark.parametrize("mix", [(0.8, 0.2), (0.5, 0.3, 0.2)])
def test_it_is_near_wmm_while_only_the_mix_changes_and_stays_right_when_the_inputs_move(mix):
    reference = draw(6000, mix, separation=1.0)
    blend, wmm = (q.fit_outputs(reference.proba, reference.labels) for q in (Blend(), WMM()))
    moved = draw(3000, mix[::-1], seed=1, separation=1.0).proba
    assert blend.aggregate(moved) == pytest.approx(wmm.aggregate(moved), abs=0.05)
    data = drifted(3000, mix, seed=2)
    last = len(mix) - 1
    truth = np.mean(data.labels == last)
    error = abs(blend.aggregate(data.proba)[last] - truth)
    assert error < min(0.09, abs(wmm.aggregate(data.proba)[last] - truth) / 2)
    low, high = blend.interval(blend.tally(data.proba))[last]
    assert low < truth < high


def test_with_hard_predictions_it_lies_between_the_count_and_its_correction():
    reference = draw(6000, separation=1.0)
    known = (reference.proba.argmax(axis=1), reference.labels)
    blend, gacc = (q.fit_outputs(*known) for q in (Blend(), GACC()))
    data = draw(3000, (0.55, 0.45), seed=1, separation=1.0)
    counted = data.proba.argmax(axis=1)
    assert 0.2 < blend.aggregate(counted)[1] < gacc.aggregate(counted)[1]
    low, high = blend.interval(blend.tally(counted))[1]
    assert low < data.labels.mean() < high


def test_a_weak_classifiers_small_move_is_not_magnified():
    reference = draw(3000, (0.9, 0.1), separation=0.2)
    blend, wmm = (q.fit_outputs(reference.proba, reference.labels) for q in (Blend(), WMM()))
    window = draw(1000, (0.9, 0.1), seed=1, separation=0.2, bias=0.02).proba
    assert abs(wmm.aggregate(window)[1] - 0.1) > 0.1
    assert blend.aggregate(window)[1] == pytest.approx(0.1, abs=0.02)


def test_the_estimate_is_the_posterior_mean_that_the_docs_state():
    """Two classes and hard predictions, where every quantity is a plain number."""
    labels = np.repeat([0, 0, 1, 1], [700, 100, 50, 150])
    predictions = np.repeat([0, 1, 0, 1], [700, 100, 50, 150])
    c = BlendStack.tuning
    deviation = np.sqrt(0.2 * 0.8)
    strength = np.corrcoef(labels, predictions)[0, 1] ** 2
    raw = (0.4 - 0.25) / deviation
    matched = raw / (0.75 - 0.125)
    calibrated = strength * matched
    share = 0.2 + deviation * matched
    noise = 1 / 500 + (1 - share) ** 2 / 800 + share**2 / 200
    gap = (0.25 - 0.2) / deviation
    sizes = 0.008 * 2.0 ** np.arange(12)

    def prior(values, median):
        odds = (values / median) ** (1 / c.size_spread)
        return odds / (1 + odds) ** 2 / np.sum(odds / (1 + odds) ** 2)

    drifting = (1 - c.no_drift) * prior(sizes[:-1], c.typical_drift)
    total = 0
    moved = 0
    for sigma, first in zip(sizes, prior(sizes, c.typical_mix_move), strict=True):
        for tau, second in zip([0, *sizes[:-1]], [c.no_drift, *drifting], strict=True):
            variance = sigma**2 * strength + tau**2 + noise
            weight = first * second * norm.pdf(calibrated / strength**0.5, scale=variance**0.5)
            trust = sigma**2 * strength / variance
            scores = calibrated + c.raw_trust * (1 - strength) * (raw - calibrated)
            slope = 1 / np.sqrt(1 + tau**2 * (1 - strength))
            luck = gap / (1 + (gap / c.lucky_gap) ** 2)
            move = trust * matched + (slope * tau**2 + noise) / variance * scores
            total += weight
            moved += weight * (move + (1 - trust) * luck)
    estimate = Blend().aggregate(np.repeat([0, 1], [300, 200]), predictions, labels)[1]
    assert estimate == pytest.approx(0.2 + deviation * moved / total, abs=0.001)


def test_each_of_the_three_errors_shrinks_only_with_its_own_cure():
    def errors(reference, window):
        known = draw(reference)
        q = Blend().fit_outputs(known.proba, known.labels)
        return q.solver_.uncertainty(q.tally(draw(window, seed=1).proba)[None]).errors

    base = errors(2000, 2000)
    more_records = errors(2000, 32_000)
    more_labels = errors(32_000, 2000)
    assert more_records.sampling / base.sampling == pytest.approx(1 / 16, rel=0.5)
    assert more_records.reference / base.reference == pytest.approx(1, rel=0.5)
    assert more_labels.reference / base.reference == pytest.approx(1 / 16, rel=0.5)
    assert more_labels.drift / base.drift == pytest.approx(1, rel=0.5)


@pytest.mark.parametrize("spread", [0.05, 1])
def test_shared_weights_are_nearly_as_good_as_each_tallys_own(spread):
    k = 35
    reference = draw(7000, [1 / k] * k, separation=3)
    q = WMM().fit_outputs(reference.proba, reference.labels)
    mixes = np.random.default_rng(0).dirichlet([spread] * k, 40)
    windows = [draw(500, mix, seed, 3) for seed, mix in enumerate(mixes, 1)]
    tallies = Tally([q.tally(data.proba).sums for data in windows], [500] * len(windows))
    truth = np.array([np.bincount(data.labels, minlength=k) / 500 for data in windows])
    shared, residual = SharedWeightsSolver(q.solver_).analyse(tallies)
    lower, upper = shared.interval(0.95)
    error_alone = np.abs(q.solver_.solve(tallies) - truth).mean()
    assert np.abs(shared.shares - truth).mean() < 1.1 * error_alone
    assert 0.92 < np.mean((lower <= truth) & (truth <= upper)) < 0.995
    assert (residual.statistic < residual.critical(1e-4)).all()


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
    data = draw(200_000, (0.95, 0.05))
    window = draw(20_000, (0.9, 0.1), seed=1)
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
    assert abs(errors[1]) > 0.01


def test_a_weighted_references_intervals_rest_on_its_effective_size():
    data = draw(100_000, (0.9, 0.1))
    held = []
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


def test_scores_that_creep_up_are_no_move_unless_the_decisions_confirm_it():
    def scored(n, share, creep, seed):
        """A tenth of the rare class is missed, with scores a little above the other class's."""
        rng = np.random.default_rng(seed)
        is_rare = rng.random(n) < share
        of_rare = np.where(rng.random(n) < 0.1, -3, 3)
        return expit(rng.normal(np.where(is_rare, of_rare, creep - 5), 0.5)), is_rare

    blend, wmm = (q.fit_outputs(*scored(8000, 0.03, 0, 0)) for q in (Blend(), WMM()))
    aged = scored(3000, 0.03, 1.5, 1)[0]
    assert wmm.aggregate(aged)[True] > 0.1
    assert blend.aggregate(aged)[True] == pytest.approx(0.03, abs=0.01)
    assert blend.aggregate(scored(3000, 0.2, 1.5, 2)[0])[True] == pytest.approx(0.2, abs=0.04)
