"""`python -m reelseek`, which also works from a checkout that is not installed."""

import sys

from reelseek.flows.cli import main

if __name__ == "__main__":
    sys.exit(main())
