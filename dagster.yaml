# For `dagster dev` without a DAGSTER_HOME. `dgp generate` and `dgp ui` set up their own instance.
telemetry:
  enabled: false
