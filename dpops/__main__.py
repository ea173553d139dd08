"""The entry point of the `dpops` command. It checks the platform before importing the CLI."""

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
