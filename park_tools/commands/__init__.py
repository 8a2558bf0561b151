"""The subcommands of `park`. Each imports its work lazily, so that `--help` is quick."""
