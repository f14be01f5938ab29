"""`python -m jaxsafe`, the same as the `jaxsafe` command."""

from jaxsafe.cli import main

main()
