"""Lets `python -m pyteems` stand for `teems`."""

from pyteems._cli import main

main(prog_name="teems")
