"""The same as ``asbm eval``."""

import sys

from asbm.cli import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
