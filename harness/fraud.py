"""Made-up payments, of which 0.3% are fraud, with calibrated scores whose AUC is 0.98."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

SHARE = 0.003
GAP = 3.0
MONDAY = pd.Timestamp("2026-11-02", tz="UTC")
REGIONS = {"us": 0.5, "eu": 0.3, "apac": 0.2}
PER_HOUR = 2500
DAYS = 35
QUIET_DAYS = 28


def scored(rng: np.random.Generator, is_fraud: np.ndarray) -> pd.DataFrame:
    evidence = GAP * (rng.standard_normal(len(is_fraud)) + GAP * (is_fraud - 0.5))
    label = pd.Categorical.from_codes(is_fraud.astype(int), ["ok", "fraud"])
    amount = np.exp(rng.normal(3.5 + 1.2 * is_fraud)).round(2)
    return pd.DataFrame({"label": label, "score": expit(logit(SHARE) + evidence), "amount": amount})


def plain(rng: np.random.Generator, n: int) -> pd.DataFrame:
    return scored(rng, rng.random(n) < SHARE)


def by_class(rng: np.random.Generator) -> pd.DataFrame:
    """A reference in which a tenth are fraud."""
    return scored(rng, rng.permutation(20_000) < 2000)


def by_score(rng: np.random.Generator) -> pd.DataFrame:
    """A reference of every payment that scored above 0.1, and one in 200 of the others."""
    found = plain(rng, 2_000_000)
    found["audit_probability"] = np.where(found.score > 0.1, 1, 0.005)
    return found[rng.random(len(found)) < found.audit_probability]


def five_weeks(rng: np.random.Generator) -> pd.DataFrame:
    """Honest traffic follows the day and the week, and fraud does not. In the last week fraud
    doubles, all of it in one region."""
    hour = np.arange(24 * DAYS)[:, None]
    size = np.array(list(REGIONS.values()))
    busy = np.where(hour // 24 % 7 < 5, 1.1, 0.75) * (1 + 0.7 * np.sin((hour - 8) * np.pi / 12))
    attack = np.where((hour >= 24 * QUIET_DAYS) & (size == REGIONS["apac"]), 6, 1)
    counts = rng.poisson(PER_HOUR * size * np.stack([busy + 0 * size, SHARE * attack]))
    is_fraud, hours, region = np.repeat(np.indices(counts.shape).reshape(3, -1), counts.ravel(), 1)
    order = np.argsort(hours := hours + rng.random(len(hours)))
    return scored(rng, is_fraud[order] > 0).assign(
        ts=MONDAY + pd.to_timedelta((3.6e6 * hours[order]).astype(int), "ms"),
        region=pd.Categorical.from_codes(region[order], list(REGIONS)),
    )
