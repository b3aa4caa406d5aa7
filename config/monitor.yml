# An example with the usual keys. docs/configuration.md lists them all.
# Check it with `prevalence-monitor check monitor.yml`. Paths are relative to this file.

listen: 127.0.0.1:9931

# Windows, alerts and positions in the source survive a restart here.
state_dir: state

streams:
  # Records are posted to http://127.0.0.1:9931/v1/streams/reviews/records
  reviews:
    # Made by: prevalence-monitor fit reference.csv -o reviews.model
    model: reviews.model

    source: {type: http}
    # source: {type: file, path: predictions.jsonl}
    # source: {type: kafka, brokers: "localhost:9092", topic: predictions}
    # source: {type: stdin}

    # The last 10,000 records, worked out again after every 1,000.
    window: {size: 10000, step: 1000}
    # Or by event time, waiting 30 seconds for records that come out of order:
    # window: {size: 1h, step: 1m, lateness: 30s}

    # Estimates and alerts for each value of these fields too.
    # segment_by: [region]

    alerts:
      # How far a class's share may move from its baseline before `shift` fires.
      kinds: [shift, anomaly, change, misfit]
      # tolerance: 0.05
      # classes: {fraud: {tolerance: 2x, direction: up}}

    # With true labels for a random sample, the estimate stays right under any kind of drift.
    # audit: true
