import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
from sklearn.svm import SVC

from mlquantify.counting import CC, GACC, GPACC, PCC

X, y = make_classification(300, weights=[0.7, 0.3], class_sep=0.5, random_state=0)


def test_cc_thresholds_the_positive_score():
    scores = LogisticRegression().fit(X, y).predict_proba(X)[:, 1]
    for threshold in (0.1, 0.5, 0.8):
        q = CC(LogisticRegression(), threshold=threshold).fit(X, y)
        assert q.predict(X)[1] == pytest.approx(np.mean(scores > threshold))
    assert CC().aggregate([0.5, 0.51]) == {0: 0.5, 1: 0.5}


def test_cc_reports_a_class_that_is_never_predicted():
    assert CC().aggregate(["b", "b"], classes=["b", "a"]) == {"b": 1.0, "a": 0.0}


def test_an_unknown_prediction_is_refused_with_the_known_classes():
    with pytest.raises(ValueError, match=r"\['c'\].*\['a', 'b'\]"):
        CC().aggregate(["c"], classes=["a", "b"])


def test_posterior_columns_are_matched_by_name():
    frame = pd.DataFrame({"spam": [0.25], "ham": [0.75]})
    assert PCC().aggregate(frame) == {"spam": 0.25, "ham": 0.75}
    assert PCC().aggregate(frame, classes=["ham", "spam"]) == {"spam": 0.25, "ham": 0.75}


@pytest.mark.parametrize("solver", ["slsqp", "exact"])
@pytest.mark.parametrize("loss", ["ls", "l1"])
def test_gacc_inverts_an_asymmetric_confusion_matrix(loss, solver):
    confusion = np.array([[8, 2, 0], [1, 6, 3], [0, 1, 9]])
    predicted = np.concatenate([np.repeat([0, 1, 2], row) for row in confusion])
    window = np.repeat([0, 1, 2], np.array([5, 3, 2]) @ confusion)
    shares = GACC(loss=loss, solver=solver).aggregate(window, predicted, np.repeat([0, 1, 2], 10))
    assert shares == pytest.approx({0: 0.5, 1: 0.3, 2: 0.2}, abs=1e-6)


def test_the_two_losses_differ_where_no_mix_fits():
    means = [[0.6, 0.1, 0.3], [0.1, 0.5, 0.4], [0.1, 0.1, 0.8]]
    window = [[0.45, 0.45, 0.1]]
    grid = np.linspace(0, 1, 10_001)[:, None]
    residuals = grid * means[0] + (1 - grid) * np.array(means[1]) - window
    squares = GPACC(loss="ls").aggregate(window, means, [0, 1, 2])
    absolute = GPACC(loss="l1").aggregate(window, means, [0, 1, 2])
    assert squares[0] == pytest.approx(grid[(residuals**2).sum(axis=1).argmin(), 0], abs=1e-3)
    assert absolute[0] == pytest.approx(grid[abs(residuals).sum(axis=1).argmin(), 0], abs=1e-3)
    assert abs(squares[0] - absolute[0]) > 0.05


def test_the_default_solver_is_slsqp(monkeypatch):
    used = []
    minimize = optimize.minimize
    monkeypatch.setattr(
        optimize, "minimize", lambda *a, **k: used.append(k["method"]) or minimize(*a, **k)
    )
    GACC(solver="exact").aggregate([0, 1], [0, 1], [0, 1])
    GACC().aggregate([0, 1], [0, 1], [0, 1])
    assert used == ["SLSQP"]


@pytest.mark.parametrize(
    ("parameters", "folds"),
    [
        ({}, StratifiedKFold(5)),
        ({"random_state": 3}, StratifiedKFold(5)),
        ({"cv": 3, "stratified": False}, KFold(3)),
        ({"shuffle": True, "random_state": 3}, StratifiedKFold(5, shuffle=True, random_state=3)),
        ({"cv": KFold(7)}, KFold(7)),
    ],
)
def test_the_confusion_matrix_comes_from_the_folds_asked_for(parameters, folds):
    expected = confusion_matrix(y, cross_val_predict(SVC(), X, y, cv=folds), normalize="true")
    q = GACC(SVC(), **parameters).fit(X, y)
    assert q.solver_.moments.means == pytest.approx(expected)


def test_a_classifier_may_name_its_classes():
    names = np.array(["ham", "spam"])[y]
    by_name = GPACC(LogisticRegression(class_weight={"spam": 3})).fit(X, names)
    by_index = GPACC(LogisticRegression(class_weight={1: 3})).fit(X, y)
    assert by_name.solver_.moments.means == pytest.approx(by_index.solver_.moments.means)


@pytest.mark.parametrize(
    ("quantifier", "message"),
    [
        (GPACC(SVC()), "predict_proba"),
        (GACC(), "no estimator"),
        (GACC(SVC(), loss="l2"), "loss must be"),
        (GACC(SVC(), solver="newton"), "solver must be"),
        (CC(SVC(), threshold=50), "threshold must be"),
    ],
)
def test_a_bad_parameter_is_named(quantifier, message):
    with pytest.raises(ValueError, match=message):
        quantifier.fit(X, y)
