"""Failures that a service expects, and answers with a status."""


class ServiceError(Exception):
    def __init__(self, message: str, status: int = 502) -> None:
        super().__init__(message)
        self.status = status
