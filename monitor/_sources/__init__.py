"""Where records come from. A new source is one file, and one case here."""

from monitor._config import sources
from monitor._decode.columns import FieldMap
from monitor._sources.base import Pushed, Source
from monitor._sources.file import FollowedFile
from monitor._sources.stdin import StandardInput


def open_source(stream: str, config: sources.SourceConfig, fields: FieldMap) -> Source:
    match config:
        case sources.FileSource():
            return FollowedFile(stream, config, fields)
        case sources.StdinSource():
            return StandardInput(stream, fields)
        case sources.HttpSource():
            return Pushed()
