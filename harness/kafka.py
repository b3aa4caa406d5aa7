"""librdkafka's test cluster. It lives as long as its producer, and other processes can connect."""

import json

from confluent_kafka import Producer

QUICK = {"session.timeout.ms": 3000, "heartbeat.interval.ms": 100, "fetch.wait.max.ms": 20}


class Cluster:
    """Its topic has four partitions."""

    def __init__(self):
        self._producer = Producer({"test.mock.num.brokers": 1, "log_level": 3})
        (broker,) = self._producer.list_topics("predictions", 10).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def source(self, **settings):
        found = {"type": "kafka", "brokers": self.address, "topic": "predictions"}
        return found | {"settings": QUICK} | settings

    def send(self, records, partition, **options):
        for record in records:
            value = record if isinstance(record, str | bytes) else json.dumps(record)
            self._producer.produce("predictions", value, partition=partition, **options)
        assert self._producer.flush(30) == 0
