"""Makes the decoder that reads a stream's input as its plan says."""

from dataclasses import replace
from typing import Any

from monitor._config.stream import AuditConfig, StreamConfig
from monitor._data.schema import LabelSchema, Schema
from monitor._model.model import Model
from monitor._plan.plan import Plan
from monitor._read.decoder import Decoder
from monitor._read.fields.notation import Notation
from monitor._read.settings import ReadSettings


def decoder_for(plan: Plan, reads_labels: bool = False, **changes: Any) -> Decoder:
    """Makes the decoder of a stream. With ``reads_labels`` it reads them even without ``audit``.
    ``changes`` replace some of its ``ReadSettings``."""
    config = plan.config
    audit = config.audit or AuditConfig()
    schemas = schemas_of(plan)
    schema = replace(
        schemas[plan.main.name],
        aliases=tuple(pair for x in schemas.values() for pair in x.aliases),
        uses_proba=any(x.uses_proba for x in schemas.values()),
        features=schemas[plan.main.name].features if "pwk" in plan.methods else (),
    )
    is_read = {
        "features": "pwk" in plan.methods,
        "id": config.audit or config.unique_ids,
        "label": config.audit or reads_labels,
        "audit_probability": config.audit or reads_labels,
        "reviewer": audit.reviewers,
        "skipped": False,
        "retract": False,
        "labelled_at": False,
        "reviewer_is_gold": False,
    }
    doubts_scores = schema.scores == "probability" and not (config.scores or config.models)
    settings = ReadSettings(
        fields=config.fields,
        segment_by=config.segment_by,
        weight_by=config.weight_by,
        carry=audit.carry,
        unread=tuple(field for field in is_read if not is_read[field]),
        notation=Notation.given(config.decimal, config.thousands),
        timezone=config.timezone,
        time_format=config.time_format,
        needs_times=config.needs_times,
        undated="rejected" if config.needs_times else "zero",
        max_future=config.window.max_future,
        model_version=config.model_version,
        versions=schemas if config.models else {},
        recall=_recall(plan.model) if doubts_scores else None,
        checks_labels=bool(config.audit),
        missing_label=config.missing_label,
        reviewers=tuple(audit.names),
        label_fields=audit.fields,
        label_answer=audit.answer,
    )
    return Decoder(schema, config, replace(settings, **changes))


def schemas_of(plan: Plan) -> dict[str, Schema]:
    """Each configured model's, by version, with what the stream's settings override."""
    return {x.name: _as_configured(x.model.schema, plan.config) for x in plan.configured}


def arrival_decoder(plan: Plan) -> Decoder:
    """For records that come as they happen. One without a time has that of its arrival."""
    return decoder_for(plan, undated="arrival")


def backlog_decoder(plan: Plan) -> Decoder:
    """For a job, which holds a record from the future until its time has come."""
    return decoder_for(plan, max_future=None)


def _as_configured(schema: Schema, config: StreamConfig) -> Schema:
    if isinstance(schema, LabelSchema) and config.missing_score:
        schema = replace(schema, missing_score=config.missing_score)
    return replace(
        schema, scores=config.scores or schema.scores, answer=config.answer or schema.answer
    )


def _recall(model: Model) -> float:
    """The recall of the positive class at a score of a half; 1 where the model does not say."""
    threshold = model.rule and model.rule.threshold
    counts = model.methods.get("gacc")
    if not (threshold and threshold[0] <= 0.5 <= threshold[1] and counts and model.schema.positive):
        return 1.0
    solver: Any = counts.solver
    rates = solver.moments.means[:, model.classes.index(model.schema.positive)]
    return min(float(rates.max()) + 0.05, 1)
