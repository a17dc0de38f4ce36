"""The commands that fit gemmkit to a machine. Their interface is the command line."""
