"""Exchanges cases as plain files with programs that cannot read bundles, such as a C++ test harness."""
