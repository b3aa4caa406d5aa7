"""All that fires of one paging kind in one stream is one incident."""
