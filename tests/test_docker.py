"""The compose files, and their services' commands outside any container."""

import base64
import os
import shutil
import subprocess
import urllib.error
import urllib.request

import pytest
import yaml

from tests.harness import empty_database, free_port, line_study
from tests.support import ROOT, require, wait_for

VARIABLES = {
    "POSTGRES_PASSWORD": "for-the-database",
    "DASHBOARD_PASSWORD": "for-the-pages",
    "STUDY_FOLDER": "/data",
}


def compose_config(*names, **variables):
    plugin = (
        shutil.which("docker")
        and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    )
    require(plugin or shutil.which("docker-compose"), "Docker Compose")
    command = ["docker", "compose"] if plugin else ["docker-compose"]
    command += [word for name in names for word in ("--file", ROOT / "docker" / name)]
    inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    options = {"env": inherited | VARIABLES | variables, "capture_output": True, "text": True}
    return subprocess.run([*command, "config"], **options)


def services(*names, **variables):
    result = compose_config(*names, **variables)
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)["services"]


def test_the_gpu_variant_is_valid_and_publishes_on_loopback_only():
    found = services("compose.yaml", "compose.gpu.yaml")
    assert found["workers"]["build"]["args"] == {"VARIANT": "cuda"}
    assert found["workers"]["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    ports = [port for service in found.values() for port in service.get("ports", [])]
    assert [port["host_ip"] if isinstance(port, dict) else port.split(":")[0] for port in ports] == [
        "127.0.0.1"
    ] * 2


@pytest.mark.parametrize("name", ["POSTGRES_PASSWORD", "DASHBOARD_PASSWORD"])
def test_there_is_no_default_password(name):
    result = compose_config("compose.yaml", **{name: ""})
    assert result.returncode
    assert "choose a password" in result.stderr


def test_the_services_commands_run(project, server):
    url, port = empty_database(server), free_port()
    found = services("compose.yaml", POSTGRES_PASSWORD=url.password)
    # What the containers' network would give.
    local = {"0.0.0.0": "127.0.0.1", "8080": port}

    def start(service):
        environment = project.environment | service["environment"]
        address = f"127.0.0.1:{url.port}/{url.database}"
        environment["HPSEARCH_STORAGE"] = environment["HPSEARCH_STORAGE"].replace(
            "postgres:5432/hpsearch", address
        )
        return project.start(*(local.get(word, word) for word in service["command"]), env=environment)

    def studies_page():
        login = base64.b64encode(f"me:{VARIABLES['DASHBOARD_PASSWORD']}".encode()).decode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/api/studies", headers={"Authorization": f"Basic {login}"}
        )
        assert dashboard.poll() is None, dashboard.stderr.read()
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                return response.read().decode()
        except urllib.error.URLError:
            return None

    line_study(project, name="in-compose")
    assert "Best trial: 0" in project.finish(start(found["workers"])).stdout
    with start(found["dashboard"]) as dashboard:
        try:
            assert "in-compose" in wait_for(studies_page)
        finally:
            dashboard.kill()
