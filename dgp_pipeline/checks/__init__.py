"""Statistical checks of a seed, and the certificate of a version."""
