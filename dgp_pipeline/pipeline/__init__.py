"""Generate, validate and publish seeds, and verify, repair and prune the versions in a store."""
