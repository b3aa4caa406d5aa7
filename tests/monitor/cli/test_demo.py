import re
import subprocess
import sys


def test_the_demo_corrects_the_count_and_raises_its_alerts(tmp_path):
    command = [sys.executable, "-m", "monitor", "demo", "--fast", "--port", "0"]
    text = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    normal, rest = text.split("A campaign starts")
    rows = re.findall(r"([\d.]+)% +([\d.]+)% +([\d.]+)%", normal)
    assert len(rows) >= 5
    for truth, naive, corrected in (map(float, row) for row in rows):
        assert abs(corrected - truth) < 2.5 < abs(naive - truth)
    assert re.search(r"http://127.0.0.1:\d+/metrics", normal)
    assert "ALERT" not in normal
    assert (
        rest.index("ALERT shift") < rest.index("The campaign ends") < rest.index("cleared: shift")
    )
    assert rest.index("inputs drift") < rest.index("ALERT misfit") < rest.index("cleared: misfit")
    assert rest.index("A fault") < rest.index("ALERT anomaly") < rest.index("cleared: anomaly")
    drift = rest[rest.index("inputs drift") : rest.index("A fault")]
    for row in re.findall(r"([\d.]+)% +[\d.]+% +([\d.]+)% +([\d.]+)%.*drifted", drift)[-3:]:
        truth, textbook, blend = map(float, row)
        assert abs(blend - truth) < 5.5 < 7.5 < textbook - truth
    assert drift.count("drifted") >= 3
