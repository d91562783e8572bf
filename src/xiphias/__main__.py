"""Entry point of `python -m xiphias`, equivalent to the `xiphias` command."""

from xiphias.cli import main

if __name__ == "__main__":
    main(prog_name="xiphias")
