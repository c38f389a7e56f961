load_from:
  - python_module: dgp_pipeline.definitions
