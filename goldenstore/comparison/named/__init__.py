"""Other people's pass rules, as their sources compute them. docs/standards.md lists each rule and its quirks."""
