"""The `braid` command. main.py parses it, and each larger subcommand has a file."""
