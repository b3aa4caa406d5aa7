"""A period's figure by the docs' formulas, from the JSON of the period and of the label rows."""

from monitor._publishing.formula import AuditRow, by_formula


def recomputed(period, whole, rows, name, confidence=0.95):
    """The estimate and its bounds. ``whole`` is the same period of the whole stream."""
    rows = [
        AuditRow(*(row.get(key) for key in AuditRow._fields))._replace(votes=row.get("votes", {}))
        for row in rows
        if row["scores"] and period["segment"].items() <= row["segment"].items()
    ]
    means = period["labelling"]["mean_scores"]
    return by_formula(rows, whole["labelling"], means, confidence)[name]
