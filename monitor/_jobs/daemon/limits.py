"""What the server takes from its clients."""

BODY_BYTES = 32 << 20
"""The most that a body may have, both before and after decompression."""
BODY_LINES = 1_000_000
BODY_VALUES = 5_000_000
HEADER_BYTES = 64 << 10
HEADER_SECONDS = 10
REQUEST_SECONDS = 60
"""The time that a client has to send a body, or to take a response."""
IDLE_SECONDS = 120
CONNECTIONS = 4096
QUEUE_BYTES = 64 << 20
QUEUE_REQUESTS = 1024
