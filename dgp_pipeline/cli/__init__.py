"""The `dgp` command: its options in `main`, and one module for each subcommand."""
