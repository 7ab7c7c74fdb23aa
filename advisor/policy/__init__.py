"""The policy file: its schema and its loading."""
