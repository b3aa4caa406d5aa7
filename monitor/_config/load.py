"""Reads a config and the files that it includes. A mistake in the main file refuses it all, and one
in another file only sets that file's streams aside."""

import glob
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from logging import WARNING
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from monitor._base.errors import InputError, listed, quoted
from monitor._base.logs import log
from monitor._config.fleet import Broken, Fleet
from monitor._config.layers import ConfigFile, Layer, WrittenStream
from monitor._config.metric_labels import check_metric_labels
from monitor._config.mistakes import Mistake, mistakes_in
from monitor._config.parsing import parse
from monitor._config.root import Config, TeamFile, check_stream_name
from monitor._config.sources import KafkaSource
from monitor._config.stream import StreamConfig
from monitor._config.tokens import Tokens
from monitor._config.values import expanded

_File = TypeVar("_File", Config, TeamFile)
Context = Mapping[str, Any]


def load_config(path: Path, offline: bool = False, connects: bool = True) -> Fleet:
    """Reads and checks a config. Unless it ``connects``, the databases' URIs may be missing."""
    context = {"offline": offline, "connects": connects}
    config, file = _read(path, Config, context)
    written = _streams_in(config, file, [])
    broken = []
    for included in _included(config, file):
        try:
            team, team_file = _read(included, TeamFile, context)
            written += _streams_in(team, team_file, [Layer(file, ["defaults"], config.defaults)])
        except InputError as error:
            broken.append(Broken(included, str(error)))
    if not (written or broken):
        key = "include" if config.include else "streams"
        problem = "none of these files has a stream" if config.include else "this key is required"
        raise InputError(file.explain([key], problem))
    return _checked(config, written, broken, context)


def _read(path: Path, kind: type[_File], context: Context) -> tuple[_File, ConfigFile]:
    tree, data = parse(path)
    file = ConfigFile(path, tree)
    context = {**context, "folder": file.folder}
    if kind is Config and isinstance(data, dict) and data.get("state_dir") is None:
        data = data | {"state_dir": f"{path.stem}.state"}
    try:
        content = kind.model_validate(data, context=context)
        mistakes = _in_defaults(content.defaults, context)
    except ValidationError as error:
        mistakes = mistakes_in(error.errors(), kind)
    if mistakes:
        raise InputError("\n".join(file.explain(*mistake) for mistake in mistakes))
    return content, file


def _in_defaults(defaults: Mapping[str, Any], context: Context) -> list[Mistake]:
    """Their unknown keys and wrong values. What a section lacks, a stream may yet give."""
    try:
        StreamConfig.model_validate(defaults, context=context)
    except ValidationError as error:
        errors = [
            details
            for details in error.errors()
            if details["type"] == "extra_forbidden" or not isinstance(details["input"], dict)
        ]
        return [Mistake(["defaults", *keys], x) for keys, x in mistakes_in(errors, StreamConfig)]
    return []


def _included(config: Config, file: ConfigFile) -> list[Path]:
    """Each file once. One that is named without a wildcard is given even if it is missing."""
    paths = {}
    for pattern in (str(expanded(Path(given))) for given in config.include):
        matches = [pattern]
        if glob.escape(pattern) != pattern:
            matches = sorted(glob.glob(pattern, root_dir=file.folder, recursive=True))  # noqa: PTH207
        if not matches:
            log(WARNING, "include", file.explain(["include"], f"{quoted(pattern)} matches no file"))
        for match in matches:
            paths[(file.folder / match).resolve()] = file.folder / match
    paths.pop(file.path.resolve(), None)
    return list(paths.values())


def _streams_in(
    content: Config | TeamFile, file: ConfigFile, outer: list[Layer]
) -> list[WrittenStream]:
    defaults = [*outer, Layer(file, ["defaults"], content.defaults)]
    return [
        WrittenStream(name, [*defaults, Layer(file, ["streams", name], own)], bool(outer))
        for name, own in content.streams.items()
    ]


def _checked(
    config: Config, written: Sequence[WrittenStream], broken: list[Broken], context: Context
) -> Fleet:
    namesakes = defaultdict[str, list[WrittenStream]](list)
    for each in written:
        namesakes[each.name].append(each)
    streams: dict[str, StreamConfig] = {}
    sources = {}
    fatal = []
    for each in written:
        own_context = {**context, "folder": each.file.folder}
        try:
            _check_name(each, namesakes[each.name])
            streams[each.name] = _stream(each, config, streams, own_context)
            sources[each.name] = each
        except InputError as error:
            if each.is_included:
                broken.append(_as_broken(each, str(error), own_context))
            else:
                fatal.append(str(error))
    if fatal:
        raise InputError("\n".join(fatal))
    return Fleet(config, streams, sources, tuple(broken))


def _check_name(stream: WrittenStream, namesakes: Sequence[WrittenStream]) -> None:
    """No included file gets a name that another file has too, or it could take over its state."""
    try:
        check_stream_name(stream.name)
    except ValueError as error:
        raise InputError(stream.explain([], str(error))) from None
    others = [str(other.file.path) for other in namesakes if other is not stream]
    if others and stream.is_included:
        problem = f"{', '.join(others)} has a stream of this name too; rename one"
        raise InputError(stream.explain([], problem))


def _stream(
    written: WrittenStream, config: Config, others: Mapping[str, StreamConfig], context: Context
) -> StreamConfig:
    try:
        stream = StreamConfig.model_validate(written.settings(), context=context)
        mistakes = list(_clashes(stream, config, others))
    except ValidationError as error:
        mistakes = mistakes_in(error.errors(), StreamConfig)
    if mistakes:
        raise InputError("\n".join(written.explain(*mistake) for mistake in mistakes))
    has_own_sink = "sink" in stream.model_fields_set
    return stream if has_own_sink else stream.model_copy(update={"sink": config.sink})


def _clashes(
    stream: StreamConfig, config: Config, others: Mapping[str, StreamConfig]
) -> Iterator[Mistake]:
    """What is wrong with a stream only beside the daemon's settings, or the other streams."""
    sources = [source for each in (*others.values(), stream) for source in each.sources]
    if sum(source.type == "stdin" for source in sources) > 1:
        yield Mistake(["source"], "only one stream can read standard input")
    if stream.tokens and stream.tokens.read and not (config.tokens and config.tokens.read):
        problem = "/metrics shows every stream, so the main file needs a `tokens.read` too"
        yield Mistake(["tokens", "read"], problem)
    for source in stream.sources if config.replicas else ():
        if isinstance(source, KafkaSource) and not (source.group or "group.id" in source.settings):
            problem = (
                f"replicas in one consumer group would each read a part of {listed(source.topic)}. "
                'Give each its own, as with group: "prevalence-${HOSTNAME}"'
            )
            yield Mistake(["source"] if source is stream.source else ["audit", "source"], problem)


def _as_broken(written: WrittenStream, problem: str, context: Context) -> Broken:
    settings = written.settings()
    labels = {}
    tokens = None
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        given = check_metric_labels({**settings["metric_labels"]})
        labels = {name: str(value) for name, value in given.items()}  # and not `Inherited`
    with suppress(ValueError, LookupError, TypeError):
        tokens = Tokens.model_validate(settings["tokens"], context=context)
    return Broken(written.file.path, problem, written.name, labels, tokens)
