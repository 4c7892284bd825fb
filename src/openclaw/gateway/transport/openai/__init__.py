"""The agents behind OpenAI's chat API."""
