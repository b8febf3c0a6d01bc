"""The benchmark's problems. Each module lists its own in `PROBLEMS`."""
