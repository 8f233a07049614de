"""From a failing case to the smallest one like it, and to a script that shows it without golden."""
