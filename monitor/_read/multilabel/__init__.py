"""What multi-label classifiers emit, and what reviewers say of such records."""
