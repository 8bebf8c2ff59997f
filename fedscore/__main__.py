"""`python -m fedscore` is the `fedscore` command."""

from fedscore.cli import main

main()
