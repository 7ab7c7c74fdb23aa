"""Loads history, calls advice and stores the plan: the one path that every interface uses."""
