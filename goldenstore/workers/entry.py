"""The script that a worker process starts with."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # In place of this folder, where the supervisor found golden. The rest of its path follows in a message.
    del sys.path[0]
    sys.path.append(str(Path(__file__).parents[2]))
    from goldenstore.workers.serve import main

    main()
