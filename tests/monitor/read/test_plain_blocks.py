"""Large tables are read by Arrow. That must give what the csv module gives, faults included."""

import numpy as np
import pytest

from harness.commands import cli
from harness.data import START, draw
from monitor._base.clock import SECOND, rfc3339
from monitor._read.files import plain_blocks, tables
from monitor._read.files.plain_blocks import TextRows

ODD_CELLS = [
    *("", " ", " 0.5", "0.5 ", "nan", "inf", "1e-3", "+.5", "0x1F", "1_0", "50%", "0,5", "7"),
    *('"', '"a""b"', 'a"b', '"a"b', '"two\nlines"', ' "a"', "\t", "\x1a", "é", "\ufeff", "ts"),
    *("2025-01-01", "2025-01-01T24:00:00Z", "2025-01-01T00:00:01+01:00", "2025-02-30T00:00:00Z"),
    *("2025-01-01T00:00:00.1234567Z", "20250101", "region", "ham"),
]
HEADER = ["id", "ts", "region", "proba_ham", "proba_spam"]


def table(seed):
    rng = np.random.default_rng(seed)
    separator = str(rng.choice([",", ";", "\t", ", "]))
    quote = '"' if rng.random() < 0.3 else ""
    is_epoch = rng.random() < 0.3
    rows = [HEADER]
    for i, (ham, spam) in enumerate(draw(900, seed=seed).proba.round(4).tolist()):
        ts = str(START + i) if is_epoch else rfc3339((START + i) * SECOND)
        rows.append([f"{quote}r{i}{quote}", ts, f"{quote}r{i % 3}{quote}", str(ham), str(spam)])
    for _ in range(rng.integers(8)):
        row = rows[at := rng.integers(1, len(rows))]
        cells = [*row]
        cells[rng.integers(len(cells)) if cells else slice(0)] = str(rng.choice(ODD_CELLS))
        odd = [cells, cells, cells, row[:-1], [*row, "x"], [], [""] * 5, HEADER[::-1]]
        rows[at] = odd[rng.integers(len(odd))]
    end = str(rng.choice(["\n", "\r\n"]))
    text = end.join(map(separator.join, rows)) + end * rng.integers(2)
    return text.encode(str(rng.choice(["utf-8", "cp1252"])), "replace")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("monitor._read.files.opening._BLOCK_BYTES", 8192)
    monkeypatch.setattr(plain_blocks, "_REPAYS_THE_IMPORT", 1)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seed", range(60))
def test_it_gives_what_the_csv_module_gives(model, tmp_path, monkeypatch, seed):
    (path := tmp_path / "log.csv").write_bytes(table(seed))

    def result():
        options = ("--window", "5m", "--segment-by", "region", "--unique-ids", "--output", "csv")
        try:
            return cli("replay", path, "--model", model, *options)
        except ValueError as error:
            return str(error)

    quick = result()
    monkeypatch.setattr(plain_blocks.PlainBlock, "of", lambda *_: None)
    assert quick == result()


@pytest.mark.parametrize("row", ["1,a", '"1","a, b"', "1, a"])
def test_ordinary_tables_take_the_quick_way(row):
    text = b"score,note\n" + f"{row}\r\n".encode() * 200_000
    _, chunks = tables.from_text([text], tables.detect(text, {}), {})
    assert sum(len(rows) for rows in chunks if isinstance(rows, TextRows)) > 199_800
