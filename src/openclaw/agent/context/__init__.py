"""What a model is shown: the transcript, its summary, and recalled passages."""
