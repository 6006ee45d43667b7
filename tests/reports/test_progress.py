import os
import pty
import re
import subprocess
from contextlib import suppress

from tests.rig import POINTS


def test_a_terminal_shows_live_progress_and_a_name_stays_text(project):
    slowly = "\n    def metrics(self, *a):\n        time.sleep(0.5)\n        return super().metrics(*a)\n"
    project.write("task.py", POINTS + slowly)
    study = project.study(task="task.py:Points", name="[bold]x[/oops]", trials=2, params={"epochs": 3})
    screen, terminal = pty.openpty()
    environment = project.environment | {"TERM": "xterm", "COLUMNS": "120"}
    run = project.start("run", study, stderr=terminal, stdout=subprocess.PIPE, env=environment)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # when the other end closes
        while chunk := os.read(screen, 65536):
            shown += chunk
    os.close(screen)
    assert "Next: hpsearch evaluate '[bold]x[/oops]'" in project.finish(run).stdout
    text = re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode())
    assert "Study [bold]x[/oops]" in text
    assert re.search(r"cpu trial 1 .* epoch \d/3", text)
    assert re.search(r"1/2 trials, best accuracy [\d.]+ \(trial 0\), about \d+s left", text)
