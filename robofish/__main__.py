import sys
from pathlib import Path

# `python -m` puts the working directory first, where a user's sim.py would hide ours.
if sys.path and Path(sys.path[0]) == Path.cwd():
    sys.path.append(sys.path.pop(0))

from robofish.cli import main

main()
