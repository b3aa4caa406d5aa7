"""A made-up spam filter for the tutorial, which exports a histogram of its scores.

python example_service.py ADDRESS    scores usual.jsonl over and over, or campaign.jsonl while
                                     there is a file named `campaign`
"""

import json
import random
import sys
import time
from pathlib import Path

from prometheus_client import Histogram, start_http_server

LOW = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4]
HIGH = [0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999, 1]
SCORES = Histogram("spam_score", "The chance that a mail is spam.", ["region"], buckets=LOW + HIGH)


def mails_in(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


usual = mails_in("usual.jsonl")
campaign = mails_in("campaign.jsonl")
host, port = sys.argv[1].split(":")
start_http_server(int(port), host)
while True:
    for mail in random.choices(campaign if Path("campaign").exists() else usual, k=100):
        SCORES.labels(mail["region"]).observe(mail["proba_spam"])
    time.sleep(0.1)
