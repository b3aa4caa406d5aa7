"""What the server takes from its clients."""

BODY_BYTES = 32 << 20
"""Before and after decompression."""
BODY_LINES = 1_000_000
BODY_VALUES = 5_000_000
HEADER_BYTES = 64 << 10
HEADER_SECONDS = 10
REQUEST_SECONDS = 60
"""To send a body, or to take an answer."""
IDLE_SECONDS = 120
CONNECTIONS = 4096
QUEUE_BYTES = 64 << 20
QUEUE_REQUESTS = 1024
