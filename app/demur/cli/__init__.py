"""The `demur` command."""
