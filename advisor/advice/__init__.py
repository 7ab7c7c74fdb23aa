"""Decisions. History, policy and the time come in as arguments; values with reasons come out."""
