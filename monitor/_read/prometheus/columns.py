"""The table that scrapes become, and how a decoder is to read it."""

from dataclasses import replace

from monitor._data.schema import FIELDS, LabelSchema, Schema
from monitor._read.settings import ReadSettings

COUNT = "__count__"
"""No label can have this name. The other columns have our fields' own."""
OWN_COLUMNS = ("ts", "score", "pred", "model_version")


def score_columns(schema: Schema) -> list[str]:
    if isinstance(schema, LabelSchema):
        return [f"__score_{i}__" for i in range(len(schema.scored))]
    return ["score"]


def as_scraped(schema: Schema, settings: ReadSettings) -> tuple[Schema, ReadSettings]:
    """The stream's settings for its records do not apply, since the scores are posteriors."""
    fields: dict[str, str | dict[str, str] | None] = {
        x: None for x in FIELDS if x not in OWN_COLUMNS
    }
    fields["count"] = COUNT
    if isinstance(schema, LabelSchema):
        fields["proba"] = dict(zip(schema.scored, score_columns(schema), strict=True))
        fields["pred"] = None
    versions = {name: _of_posteriors(x) for name, x in settings.versions.items()}
    settings = replace(settings, fields=fields, versions=versions, recall=None, are_marginals=True)
    return _of_posteriors(schema), settings


def _of_posteriors(schema: Schema) -> Schema:
    if isinstance(schema, LabelSchema):
        schema = replace(schema, missing_score="unscored")
    return replace(schema, scores="probability", answer=None)
