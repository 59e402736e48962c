import shutil
import subprocess

import fake_images
import pytest


@pytest.fixture(scope="session")
def engine():
    if not shutil.which("docker") or subprocess.run(["docker", "info"], capture_output=True).returncode:
        pytest.skip("no Docker engine answers at DOCKER_HOST; .ci/with-docker provides one")


@pytest.fixture(scope="session")
def server_images(engine):
    fake_images.build_server_images()


@pytest.fixture
def check_no_leaks(engine):
    def list_resources():
        listings = (("ps", "--all"), ("volume", "ls"), ("network", "ls"))
        return {name for listing in listings for name in fake_images.run_docker(*listing, "--quiet").split()}

    before = list_resources()
    yield
    assert list_resources() <= before
