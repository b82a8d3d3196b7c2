import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def robofish():
    """Run the command in a folder. Gives its output; with `fails`, the error must be clear and contain that text."""

    def run(folder, *args, fails=None):
        command = [sys.executable, "-m", "robofish", *map(str, args)]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert "Traceback" not in result.stderr and "Warning" not in result.stderr, result.stderr
        assert (result.returncode != 0) == (fails is not None), result.stderr
        assert (fails or "") in result.stderr
        return result.stdout

    return run
