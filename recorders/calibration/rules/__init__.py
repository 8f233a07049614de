"""Turns an output's error estimate into the rule that a bundle stores for it."""
