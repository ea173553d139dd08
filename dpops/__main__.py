"""Starts the `dpops` command, on a system where its modules can be imported."""

import sys

from dpops import extras
from dpops.errors import InputError


def main() -> None:
    try:
        extras.require_file_locks()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    from dpops import cli

    cli.main()


if __name__ == "__main__":
    main()
