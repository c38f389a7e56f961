"""The Dagster integration: assets, checks, resources, schedules, the sensor and the embedded instance."""
