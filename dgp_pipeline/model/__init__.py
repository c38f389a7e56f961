"""Process declarations and their evaluation: columns, parameters, distributions, random streams and estimands."""
