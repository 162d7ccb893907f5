"""The same as ``asbm train``."""

import sys

from asbm.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
