"""Other people's pass rules, as their sources compute them. docs/reference/standards.md lists each rule."""
