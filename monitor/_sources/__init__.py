"""Where records come from. A new source is one file, and one case here."""

from monitor._config import sources
from monitor._decode.columns import FieldMap
from monitor._sources.base import Pushed, Source
from monitor._sources.file import FollowedFiles
from monitor._sources.stdin import StandardInput


def open_source(stream: str, config: sources.SourceConfig, fields: FieldMap) -> Source:
    match config:
        case sources.FileSource():
            return FollowedFiles(stream, config, fields)
        case sources.StdinSource():
            return StandardInput(stream, fields)
        case sources.KafkaSource():
            from monitor._sources.kafka import Topic  # it needs an extra

            return Topic(stream, config)
        case sources.HttpSource():
            return Pushed()
