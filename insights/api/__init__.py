"""The public functions, and what the command line shares with them. Nothing here prints or handles a signal."""
