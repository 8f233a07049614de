"""Reads, fetches and publishes bundles by URL: in a folder, on an HTTP server or in an S3-compatible store."""
