"""`python -m flux_core` is the `fluxscribe` command, for a Python whose scripts are not on the PATH."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
