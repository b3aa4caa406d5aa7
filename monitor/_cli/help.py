"""Groups a command's options by their purpose, with the few that most people need first."""

from typing import Any

from typer.core import TyperCommand

USUAL = {
    "init": "output name metric periods positive classes segment_by",
    "inspect": "model config stream field",
    "fit": "output positive classes segment_by field",
    "replay": "config model window period segment_by output report",
    "compare": "a b by class stream output",
}
"""The commands that have so many options that they are grouped."""
_PURPOSES = {
    "Where the records are": "query metric class_label header_env from to config stream url",
    "Classes and scores": (
        "model no_reference classes positive alias scores mix buckets model_version multi_label "
        "missing_score missing_label"
    ),
    "Reading a file": (
        "field format answer records_at encoding decimal thousands time_format timezone "
        "max_future unique_ids skip_bad_rows"
    ),
    "Reading the sample": "sample_field sample_scores sample_format sample_records_at",
    "Windows, periods and segments": (
        "window step lateness min_records periods week_start segment_by max_segments weight_by"
    ),
    "Estimates": "methods all_methods primary confidence",
    "Alerts": (
        "tolerance catch direction baseline season kinds learn_windows false_alarm_every detector "
        "misfit_floor summary"
    ),
    "True labels": (
        "labels labels_query labels_answer audit review label_delay seed gold min_labels "
        "trust_labels"
    ),
}


class GroupedCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        if self.name not in USUAL:
            return super().format_options(ctx, formatter)
        entries = {x: entry for x in self.get_params(ctx) if (entry := x.get_help_record(ctx))}
        arguments = [entry for x, entry in entries.items() if x.param_type_name == "argument"]
        options = {
            max(x.opts, key=len).lstrip("-").replace("-", "_"): entry
            for x, entry in entries.items()
            if x.param_type_name == "option"
        }
        sections = {"Arguments": arguments}
        for heading, names in {"Most often": USUAL[self.name], **_PURPOSES}.items():
            sections[heading] = [options.pop(name) for name in names.split() if name in options]
        sections["Other"] = list(options.values())
        for heading, of_section in sections.items():
            if of_section:
                with formatter.section(heading):
                    formatter.write_dl(of_section)
        return None
