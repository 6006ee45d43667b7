"""This is a twin's own side: it parts from the script that it is a fork of, and then forks fork servers."""

import atexit
import gc
import io
import json
import logging
import multiprocessing.util
import os
import signal
import socket
import sys
import threading
import traceback
import warnings
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NoReturn

from hpsearch.config.references import handed_over
from hpsearch.memory import process
from hpsearch.trial import server
from hpsearch.util import forking


def begin(requests: socket.socket, objects: Mapping[str, Any]) -> int:
    """Fork the twin, and return its id. In it, each of these references stands for the object itself."""
    files = [one for one in gc.get_objects() if type(one) in (io.TextIOWrapper, io.BufferedWriter)]
    _flush(files)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # It is about threads.
        if pid := os.fork():
            return pid
    handed_over.update(objects)
    _live(requests, files)


def _live(requests: socket.socket, files: list[Any]) -> NoReturn:
    try:
        gc.freeze()  # The script's garbage is the script's to finalise, and collecting would copy its memory.
        os.setsid()
        _leave_the_script(files)
        forking.stop_sharing_files(but=[requests.fileno()])
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        while descriptors := socket.recv_fds(requests, 1, 2)[1]:
            with requests.makefile() as lines:
                environment = json.loads(lines.readline())
            if not (pid := os.fork()):
                requests.close()
                _become_a_server(*descriptors, environment=environment)
            for descriptor in descriptors:
                os.close(descriptor)
            requests.sendall(b"%d\n" % pid)
    except ConnectionError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _leave_the_script(files: list[Any]) -> None:
    """Give up what is the script's own: its signals, its terminal or notebook, and its clearing up."""
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    atexit._clear()
    threading._threading_atexits.clear()  # type: ignore[attr-defined]
    for finalizer in weakref.finalize._registry:  # type: ignore[attr-defined]
        finalizer.atexit = False
    weakref.finalize._registered_with_atexit = False  # type: ignore[attr-defined]
    multiprocessing.process._children.clear()  # type: ignore[attr-defined]
    atexit.register(multiprocessing.util._exit_function)  # type: ignore[attr-defined]
    atexit.register(_flush, files)  # A trial may write to a file that the script has opened.
    for descriptor in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    before, loggers = (sys.stdout, sys.stderr), [logging.root, *logging.root.manager.loggerDict.values()]
    sys.stdin = io.StringIO()
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(
            io.FileIO(number, "w", closefd=False), "utf-8", "backslashreplace", write_through=True
        )
        for number in (1, 2)
    )
    for handler in (handler for logger in loggers for handler in getattr(logger, "handlers", ())):
        if vars(handler).get("stream") in before:
            handler.stream = sys.stderr
    if ipython := sys.modules.get("IPython"):
        ipython.InteractiveShell.clear_instance()


def _become_a_server(control: int, errors: int, *, environment: dict[str, str]) -> NoReturn:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(errors, 1)
    os.dup2(errors, 2)
    os.environ.clear()
    os.environ.update(environment)
    process.use_one_arena()  # The C library and OpenMP have read their variables already.
    for runtime in forking.openmp_runtimes():
        runtime.omp_set_num_threads(min(int(environment["OMP_NUM_THREADS"]), runtime.omp_get_max_threads()))
    server.serve(socket.socket(fileno=control), preload=True)
    os._exit(0)


def _flush(files: list[Any]) -> None:
    for file in files:
        with suppress(OSError, ValueError):
            file.flush()
