"""One module for each study design, with its columns, estimands and assumptions."""
