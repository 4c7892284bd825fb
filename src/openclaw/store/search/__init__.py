"""Full-text search over transcripts, for any store."""
