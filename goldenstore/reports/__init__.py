"""Presents results to people and to tools: on the terminal, and as JSON, HTML, JUnit or CSV files."""
