"""Loads the tariffs, once, at installation."""

import time

from . import env, log
from .database import DatabaseClient
from .errors import ServiceError


def main() -> None:
    fields = [word for pair in env.text("TARIFFS").split(",") for word in pair.split("=")]
    database = DatabaseClient()
    while True:
        try:
            database.do("HSET", "tariff:standard", *fields)
        except ServiceError as error:
            log.write("info", "waiting for the database", error=error)
            time.sleep(0.3)
        else:
            log.write("info", "tariffs loaded", count=len(fields) // 2)
            return
