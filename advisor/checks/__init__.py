"""What `check` looks at, and the fix for each trouble."""
