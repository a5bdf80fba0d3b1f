"""The `ntkvar` command. Heavy libraries are imported only by the subcommand that runs."""
