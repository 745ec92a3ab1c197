"""One module a command. Each is imported only when it is run, so that `--help` is quick."""
