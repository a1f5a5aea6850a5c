"""Commands: each parses its flags, calls the layers below and prints."""
