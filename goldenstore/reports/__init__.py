"""Results and cases, put into words and files."""
