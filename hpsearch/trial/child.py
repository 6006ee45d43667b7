"""A trial process's entry point: one job, one last message."""

import faulthandler
import socket

from hpsearch.channel import Channel
from hpsearch.memory import process
from hpsearch.messages import Describe, Described, Job, Measure, Message, Risk, Train
from hpsearch.trial import failure
from hpsearch.trial.describe import describe
from hpsearch.trial.footprint import footprint
from hpsearch.trial.link import Link
from hpsearch.trial.loop import Training
from hpsearch.trial.probe import probe
from hpsearch.trial.runtime import Runtime, start_runtime
from hpsearch.trial.setup import Setup


def main(connection: socket.socket) -> None:
    faulthandler.enable(all_threads=False)
    process.volunteer_for_oom_killer()
    channel = Channel(connection)
    job = channel.receive()
    assert isinstance(job, Job)
    link, runtime = Link(channel), None
    link.listen()
    try:
        if isinstance(job, Describe):
            link.send(Described(description=describe(job, link)))
            return
        link.send(Risk(stage="starting"))
        runtime = start_runtime(job.device)
        link.send(_run(job, link, runtime))
    except BaseException as error:
        process.limit_data(None)
        link.send(failure.report(error, job.device, runtime))


def _run(job: Job, link: Link, runtime: Runtime) -> Message:
    match job:
        case Measure():
            return footprint(Setup(job, link, runtime))
        case Train():
            setup = Setup(job, link, runtime)
            return Training(job, setup, probe(setup)).run()
    raise TypeError(f"unknown job: {type(job).__name__}")
