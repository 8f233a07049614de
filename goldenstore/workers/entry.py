"""The script that a worker process starts with."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # A group of its own keeps Ctrl-C for the supervisor, which stops the worker with whatever a kernel has started.
    os.setpgid(0, 0)
    # In place of this folder, where the supervisor found golden. The rest of its path follows in a message.
    del sys.path[0]
    sys.path.append(str(Path(__file__).parents[2]))
    from goldenstore.workers.serve import main

    main()
