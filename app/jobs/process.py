"""The parent's end of a trainer process."""

import os
import subprocess
import sys
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

from app.settings import Settings

NICENESS = 5  # a trainer gets a quarter of a core that scoring would fill


class TrainerProcess:
    """A fresh interpreter: `multiprocessing` would run the program's main module again."""

    def __init__(self, settings: Settings) -> None:
        self.pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "app.jobs.trainer", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # out of reach of Ctrl-C
            )
        pid = self._process.pid
        # Scoring gets the CPU first, and when memory runs out, Linux ends the trainer first.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, pid, os.nice(0) + NICENESS)
            Path(f"/proc/{pid}/oom_score_adj").write_text("1000")
        self.pipe.send(settings)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        with self._process:
            self._process.kill()
        self.pipe.close()
