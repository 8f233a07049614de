"""Cases as plain files, for programs that do not read bundles."""
