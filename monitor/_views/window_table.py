"""Windows as a plain table, printed a row at a time."""

from collections.abc import Iterator

from monitor._logs import printable
from monitor._model.methods import AUDITED
from monitor._plan import Plan
from monitor._views.documents import Document


class WindowTable:
    def __init__(self, plan: Plan) -> None:
        self._classes = plan.model.classes
        self._methods = [*plan.methods, *[AUDITED] * bool(plan.config.audit)]
        self._segmented = bool(plan.config.segment_by)
        end = 20 if plan.config.window.size.is_time else 11
        name = max(5, *(len(printable(name)) for name in self._classes))
        self._widths = [-end, *[-16] * self._segmented, 9, -name, *[7] * len(self._methods), -15, 0]

    def header(self) -> str:
        segment = ["segment"] * self._segmented
        return self._line(
            ["end", *segment, "records", "class", *self._methods, "interval", "alerts"]
        )

    def lines(self, window: Document) -> Iterator[str]:
        segment = ["/".join(window["segment"].values()) or "(all)"] * self._segmented
        start = [str(window["end"]), *segment, f"{window['records']:,}"]
        general = [alert["kind"] for alert in window["alerts"] if "class" not in alert]
        general += ["(partial window)"] * ("partial" in window)
        for name in self._classes:
            shares = [window["estimates"].get(key, {}).get(name) for key in self._methods]
            bounds = window["intervals"].get(window["primary"], {}).get(name)
            own = [
                f"{a['kind']} {a['direction']}" for a in window["alerts"] if a.get("class") == name
            ]
            yield self._line(
                [
                    *start,
                    name,
                    *("-" if share is None else f"{share:.2%}" for share in shares),
                    f"{bounds[0]:.1%} to {bounds[1]:.1%}" if bounds else "-",
                    ", ".join(own + general),
                ]
            )
            start, general = [""] * len(start), []

    def _line(self, cells: list[str]) -> str:
        padded = (
            printable(cell).ljust(-width) if width < 0 else cell.rjust(width)
            for cell, width in zip(cells, self._widths, strict=True)
        )
        return "  ".join(padded).rstrip()
