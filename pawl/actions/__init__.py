"""The typed registry of everything Pawl can change. An action returns data, and writes nothing."""
