"""The commands: each parses, calls and prints. They import what they use when they run, to start quickly."""
