"""Judges cases in a child process, so that a crash or a hang is a verdict like any other and the hunt goes on."""

import faulthandler
import gc
import multiprocessing
import os
import signal
import tempfile
import traceback
import warnings

import numba

import s2s
from s2s.backends import cache_folder
from tests.hunt.checks import check

_LIFE = 500  # cases, which bounds the memory: Numba never frees machine code
_ASLEEP = 3600  # seconds on the clock, for a deadlock, which uses no CPU


class Worker:
    """A case hangs once it has used `seconds` of CPU. By the clock, a busy machine would look the same."""

    def __init__(self, seconds=300.0, check=check):
        self.seconds, self.check, self.process, self.judged = seconds, check, None, 0
        self.cache = tempfile.TemporaryDirectory()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()
        self.cache.cleanup()

    def judge(self, case):
        """The verdict, and a line about it if something is amiss."""
        if self.judged == _LIFE:
            self._stop()
        if self.process is None:
            self.pipe, theirs = multiprocessing.Pipe()
            self.process = multiprocessing.get_context("fork").Process(target=self._serve, args=(theirs,))
            self.process.start()
            theirs.close()
        self.judged += 1
        self.pipe.send(case)
        try:
            return self.pipe.recv()
        except EOFError:
            code = self._stop()
            return "hung" if -code in (signal.SIGPROF, signal.SIGALRM) else "crashed", f"exit code {code}"

    def _stop(self):
        process, self.process, self.judged = self.process, None, 0
        if process is None:
            return None
        self.pipe.close()
        process.join()
        return process.exitcode

    def _serve(self, pipe):
        self.pipe.close()
        os.environ["S2S_CACHE_DIR"] = self.cache.name
        warnings.simplefilter("ignore", numba.NumbaPerformanceWarning)
        faulthandler.enable(2)
        for alarm in signal.SIGPROF, signal.SIGALRM:  # by default these end a process, even in machine code
            signal.signal(alarm, signal.SIG_DFL)
            faulthandler.register(alarm, 2, chain=True)
        while True:
            gc.freeze()  # or the collector walks all of Numba again and again
            try:
                case = pipe.recv()
            except EOFError:
                return
            signal.setitimer(signal.ITIMER_PROF, self.seconds)
            signal.alarm(_ASLEEP)
            pipe.send(self._verdict(case))
            cache_folder.clear()  # no program comes again, and each write to the cache looks at all that it holds
            gc.collect()

    def _verdict(self, case):
        try:
            return self.check(case), ""
        except Exception as error:
            place, text = traceback.extract_tb(error.__traceback__)[-1].name, " ".join(str(error).split())[:250]
            return "refused" if isinstance(error, s2s.Error) else "failed", f"{type(error).__name__} {place} {text}"
