"""The sending side of tallies: the client for model servers, and the Spark sink."""
