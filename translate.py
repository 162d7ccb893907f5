"""The same as ``asbm translate``."""

import sys

from asbm.cli import main

if __name__ == "__main__":
    sys.exit(main(["translate", *sys.argv[1:]]))
