"""Bundles at other places: a folder, an HTTP server or an S3-compatible store."""
