load_from:
  - python_file:
      relative_path: pipelines/definitions.py
      location_name: lake
