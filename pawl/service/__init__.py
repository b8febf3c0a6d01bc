"""The use cases that every interface shares."""
