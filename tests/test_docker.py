"""The compose files, and their services' commands outside any container."""

import base64
import os
import re
import shutil
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest
import yaml

from hpsearch.config.load import read_study
from tests.harness import empty_database, free_port, line_study
from tests.support import HPSEARCH, ROOT, require, wait_for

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
    found = services("compose.yaml", "compose.gpu.yaml", CUDA_BUILD="cu126")
    assert found["workers"]["build"]["args"] == {"VARIANT": "cuda", "CUDA_BUILD": "cu126"}
    assert found["workers"]["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    ports = [port for service in found.values() for port in service.get("ports", [])]
    assert [port["host_ip"] if isinstance(port, dict) else port.split(":")[0] for port in ports] == [
        "127.0.0.1"
    ] * 2


def mounts(service):
    """By their place in the container: the source, and whether it is read-only. Compose has two forms."""
    found = {}
    for volume in service["volumes"]:
        if isinstance(volume, str):
            source, target, mode = volume.split(":")
            volume = {"source": source, "target": target, "read_only": mode == "ro"}
        found[volume["target"]] = volume["source"], volume.get("read_only", False)
    return found


def test_the_build_is_given_every_file_that_it_copies():
    copied = re.findall(r"(?m)^COPY (.+) \S+$", (ROOT / "docker/Dockerfile").read_text())
    let_in = re.findall(r"(?m)^!(.+)$", (ROOT / ".dockerignore").read_text())
    assert sorted(" ".join(copied).split()) == sorted(let_in)
    assert all((ROOT / name).exists() for name in let_in)


@pytest.mark.slow
def test_commands_write_their_results_beside_a_read_only_study_folder(project):
    workers = services("compose.yaml")["workers"]
    source, read_only = mounts(workers)[workers["environment"]["HPSEARCH_OUTDIR"]]
    assert Path(source).is_dir() and not read_only and mounts(workers)["/study"] == ("/data", True)

    study, output = project.folder / "study", project.folder / "output"
    study.mkdir()
    for path in project.study(), project.folder / "reads.csv":
        path.rename(study / path.name)
    study.chmod(0o555)
    as_anyone = [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"]

    def run(*words, outdir=output):
        folders = {"HPSEARCH_WORKDIR": str(project.work), "HPSEARCH_OUTDIR": str(outdir)}
        options = {"cwd": study, "env": project.environment | folders, "capture_output": True, "text": True}
        return subprocess.run([*as_anyone, HPSEARCH, *words], **options)

    others = ["report", "predict reads.csv -o p.csv", "export model", "init reads.csv"]
    for words in workers["command"], *map(str.split, [*others, "inspect reads.csv --write-splits splits"]):
        result = run(*words)
        assert result.returncode == 0, result.stderr
    written = {path.name for path in output.iterdir()}
    assert written == {"test-report.html", "p.csv", "model", "reads.toml", "splits"}
    assert read_study(output / "reads.toml").data.train.samefile(study / "reads.csv")
    assert "Permission denied" in run("report", outdir="").stderr


@pytest.mark.parametrize("name", ["POSTGRES_PASSWORD", "DASHBOARD_PASSWORD"])
def test_there_is_no_default_password(name):
    result = compose_config("compose.yaml", **{name: ""})
    assert result.returncode
    assert "choose a password" in result.stderr


@pytest.mark.slow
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
