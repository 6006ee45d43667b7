import os
import re
import subprocess
import sys
import zipfile

from tests.support import ROOT


def test_the_wheel_runs_the_demo_outside_the_checkout(project):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", project.folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    site = project.folder / "site"
    with zipfile.ZipFile(next(project.folder.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    package = {path.relative_to(ROOT) for path in (ROOT / "hpsearch").rglob("*.*") if path.suffix != ".pyc"}
    assert {path for path in package if not (site / path).exists()} == set()

    environment = project.environment | {"PYTHONPATH": os.fspath(site)}
    where = [sys.executable, "-c", "import hpsearch; print(hpsearch.__file__)"]
    assert subprocess.check_output(where, env=environment, cwd=project.folder, text=True).startswith(
        str(site)
    )
    result = project.run("demo", env=environment)
    assert "simulated reads" in result.stderr and "Best trial" in result.stdout
    lost, paged = result.stderr.split("with hpsearch:")[:2]
    assert "Trial 1 is lost" in lost and re.search(r"Trial 1 complete.*paged", paged)
    assert project.optuna_study("demo").best_value > 0.9
    assert "the worst batch does not fit" in project.log(name="demo")
