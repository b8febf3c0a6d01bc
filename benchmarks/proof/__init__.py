"""Evidence that Pawl keeps its promise, gathered without taking its word for anything."""
