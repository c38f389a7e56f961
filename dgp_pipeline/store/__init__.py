"""The Parquet store: its layout, records, commits, releases, integrity checks and exports."""
