"""The kinds of alert. A new one is one file, one entry in ``KINDS``, and its words."""

from monitor._alerts.anomaly import Anomaly
from monitor._alerts.change import Change
from monitor._alerts.kind import Kind
from monitor._alerts.misfit import Misfit
from monitor._alerts.shift import Shift

KINDS: tuple[type[Kind], ...] = (Change, Shift, Misfit, Anomaly)
PAGING = tuple(kind.name for kind in KINDS if kind.pages)
