"""The ``refit`` command."""

from dataclasses import replace
from typing import Annotated

import typer

from monitor._base import clock as clock
from monitor._base.errors import InputError, listed
from monitor._cli.fit import ModelOutput, UsualMix
from monitor._cli.options import ConfigPath, StreamName, warnings_logged


def refit(
    config: ConfigPath,
    output: ModelOutput,
    stream: StreamName = None,
    last: Annotated[
        int, typer.Option(min=1, metavar="N", help="Use at most this many of the newest labels.")
    ] = 5000,
    since: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Only labels that came this recently.")
    ] = None,
    model_version: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of the stream's `models`.")
    ] = None,
    mix: UsualMix = None,
) -> None:
    """Make a new model from a stream's recently labelled records."""
    from monitor._data.schema import LabelSchema
    from monitor._jobs.fit import finished, with_mix
    from monitor._jobs.fit_labels import at_mix, finished_labels, model_of
    from monitor._jobs.refit import recent_references
    from monitor._model.fitting import fit_reference
    from monitor._plan.making import load_plans
    from monitor._store.database import path_of

    settings, plans = load_plans(config, offline=True)
    plan = plans[settings.choose(stream)]
    version = plan.main
    if plan.config.models:
        versions = {each.name: each for each in plan.versions}
        if (name := model_version or (None if plan.versions[1:] else version.name)) not in versions:
            raise InputError(
                f"the stream has the models {listed(versions)}; choose with --model-version"
            )
        version = versions[name]
    if not (settings.state_dir and plan.config.audit):
        lacking = "a `state_dir`" if plan.config.audit else "`audit`"
        raise InputError(
            f"{config}: without {lacking}, the stream keeps no labelled records. To use a file of "
            f"them, run: prevalence-monitor fit FILE -o {output}"
        )
    if (age := clock.parse_duration(since or "3650d")) is None:
        raise InputError(f"--since: {since!r} is not a duration, such as 6h or 2d")
    path = path_of(settings.state_dir, plan.name)
    references = recent_references(path, plan, version, last, clock.SYSTEM.now() - age)
    with warnings_logged():
        if isinstance(schema := version.model.schema, LabelSchema):
            has_scores = any(reference.having("proba") for reference in references)
            schema = replace(schema, uses_proba=has_scores)
            problems = at_mix(schema, references, mix)
            print(finished_labels(problems, model_of(schema, problems), output))
        else:
            reference = with_mix(references[0], mix)
            print(finished(reference, fit_reference(reference), output))
    if len(references[0].labels) >= last:
        print(f"It rests on the newest {last:,} labels; --last takes more.")
    print(f"Wrote {output}. Make it the stream's `model`, and reload the daemon if one is running.")
