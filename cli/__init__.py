"""The `s2s` command. It is installed as the package `s2s_cli`."""
