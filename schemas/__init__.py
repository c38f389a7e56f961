"""The Arrow and pandera schemas of the tables, both derived from the column declarations."""
