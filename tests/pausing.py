"""The command line, held at a known step, so that a test can act at that moment however slow or fast either is.

python pausing.py MODULE FUNCTION ARGUMENT...
"""

import importlib
import os
import select
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def paused_after(module, function, *arguments):
    """The process, once that function has first returned in it. `communicate` lets it go on."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, __file__, module, function, *arguments]
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as run:
        try:
            assert run.stdout.readline() == "paused\n", run.communicate()
            yield run
        finally:
            run.kill()


def _main():
    from geochange.cli import main

    module, name = importlib.import_module(sys.argv.pop(1)), sys.argv.pop(1)
    function = getattr(module, name)

    def pausing(*arguments, **keys):
        setattr(module, name, function)
        result = function(*arguments, **keys)
        os.write(1, b"paused\n")
        while not select.select([0], [], [], 0.05)[0]:  # a signal that another thread took is handled in between
            pass
        return result

    setattr(module, name, pausing)
    main()


if __name__ == "__main__":
    _main()
