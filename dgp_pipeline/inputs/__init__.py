"""Readers for users' tables and modules."""
