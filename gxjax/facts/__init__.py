"""What each run did, as typed data, and the summary that is written from it."""
