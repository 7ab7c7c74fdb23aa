"""The command line: parse, call, print. A command imports what is heavy only once it runs."""
