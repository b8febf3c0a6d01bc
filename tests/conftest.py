"""Keeps the tests away from the user's own cluster, lab and database.

Set PAWL_TEST_HOME to a directory to keep the lab running there between test runs.
"""

import os
import shutil
import tempfile

import pytest

from pawl.drills import lab
from tests.support.home import empty_database, stop_database

TEMPORARY_HOME = pytest.StashKey[str]()


def pytest_configure(config):
    # The lab has to come first on a small machine, or its applications slow down, and Pawl rightly sees harm.
    os.nice(4)
    if "PAWL_TEST_HOME" not in os.environ:
        os.environ["PAWL_TEST_HOME"] = config.stash[TEMPORARY_HOME] = tempfile.mkdtemp(prefix="pawl-test-")
    os.environ |= {"PAWL_HOME": os.environ["PAWL_TEST_HOME"], "KUBECONFIG": "/nonexistent/kubeconfig"}
    for name in ("PAWL_CONFIG", "PAWL_DATABASE_URL", "KUBERNETES_SERVICE_HOST"):
        os.environ.pop(name, None)


def pytest_unconfigure(config):
    if temporary := config.stash.get(TEMPORARY_HOME, None):
        lab.down()
        stop_database()
        shutil.rmtree(temporary)


@pytest.fixture
def database_url():
    with empty_database() as url:
        yield url
