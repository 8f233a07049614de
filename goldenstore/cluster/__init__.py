"""Spreads recording and replay over a Ray cluster, for `--ray`. Ray is imported only once a cluster is asked for."""
