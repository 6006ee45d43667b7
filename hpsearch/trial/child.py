"""A trial process's entry point: one job, one last message."""

import atexit
import faulthandler
import pkgutil
import socket
import sys

from hpsearch.channel import Channel
from hpsearch.memory import process
from hpsearch.messages import Describe, Job
from hpsearch.trial import failure
from hpsearch.trial.link import Link
from hpsearch.trial.runtime import start_runtime


def main(connection: socket.socket) -> None:
    faulthandler.enable(all_threads=False)
    process.volunteer_for_oom_killer()
    sys.argv = sys.argv[:1]  # the user's file may parse its arguments when it is imported
    channel = Channel(connection)
    job = channel.receive()
    assert isinstance(job, Job)
    link, runtime = Link(channel), None
    link.listen()
    try:
        function = pkgutil.resolve_name(job.function)
        if isinstance(job, Describe):
            link.send(function(job, link))
        else:
            runtime = start_runtime(job.device)
            link.send(function(job, link, runtime))
    except BaseException as error:
        process.limit_data(None)
        link.send(failure.report(error, job.device, runtime))
    if job.config.objective:
        atexit._run_exitfuncs()  # experiment trackers flush there
