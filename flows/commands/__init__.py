"""One module for each group of commands, each with a `register(commands)`."""
