"""The script that a worker process starts with."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # In a process group of its own, the worker does not get the terminal's Ctrl-C. The supervisor can also kill it
    # together with any process that a kernel has started.
    os.setpgid(0, 0)
    # Python put this script's folder on the path. Replace it with the folder that holds the supervisor's goldenstore.
    # The rest of the supervisor's path arrives in the first message.
    del sys.path[0]
    sys.path.append(str(Path(__file__).parents[2]))
    from goldenstore.workers.serve import main

    main()
