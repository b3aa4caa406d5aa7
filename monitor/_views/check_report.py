"""What ``check`` says about a stream."""

from logging import WARNING

import numpy as np

from monitor._engine.alerts import alert_settings
from monitor._engine.alerts.sensitivity import misfit_is_weak, smallest_shifts
from monitor._engine.plan import Plan
from monitor._errors import listed
from monitor._logs import log, printable
from monitor._model.methods import PREFERENCE
from monitor._views.fit_report import table_text

_FAR_ABOVE = 2.5


def print_stream(plan: Plan, assumed_records: int) -> None:
    """``assumed_records`` stands for the size of a time window."""
    config, kinds = plan.config, alert_settings(plan.config.alerts).kinds
    print(f"Stream {plan.name}")
    print(printable(f"  classes: {', '.join(plan.model.classes)}"))
    print(f"  methods: {', '.join(plan.methods)}")
    print(f"  source:  {config.source.type}")
    print(f"  window:  {config.window}")
    if "misfit" in kinds and "wmm" not in plan.methods:
        print("  misfit:  cannot be tested, since it needs posteriors and the method wmm")
    elif "misfit" in kinds and misfit_is_weak(plan.model):
        print("  misfit:  will see only gross faults, since the reference is small")
    if "shift" in kinds:
        size = config.window.size
        _print_shifts(plan, assumed_records if size.is_time else size.amount)


def _print_shifts(plan: Plan, records: int) -> None:
    method = next(plan.methods[key] for key in PREFERENCE if key in plan.methods)
    smallest, allowed = smallest_shifts(plan, method, records)
    assumed = " (set with --records)" * plan.config.window.size.is_time
    print(f"  The smallest detectable shift on {records:,} records{assumed}, in points:")
    rows = [
        [name, *map(_points, (*allowed[c], *smallest[c]))]
        for c, name in enumerate(plan.model.classes)
    ]
    print(table_text(["class", "tolerated up", "down", "detectable up", "down"], rows))
    far = (smallest > _FAR_ABOVE * allowed).any(axis=1)
    if far.any():
        names = listed(plan.model.classes[c] for c in np.flatnonzero(far))
        message = (
            f"in {plan.name}, a shift of {names} must be far above the tolerance to be detected. "
            "Use a larger window, more labelled records, or `baseline: learn`."
        )
        log(WARNING, "sensitivity", message)


def _points(move: float) -> str:
    return "-" if np.isnan(move) else "never" if np.isinf(move) else f"{100 * move:.3g}"
