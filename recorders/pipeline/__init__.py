"""Takes plans through worker processes into a bundle."""
