"""Parallel execution, resource limits and progress reporting."""
