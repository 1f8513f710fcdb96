"""`python -m infoloop` is the `infoloop` command."""

from infoloop.cli import main

if __name__ == "__main__":
    main(prog_name="infoloop")
