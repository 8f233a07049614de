"""What a site already knows to fail, from a waivers file or an earlier report."""
