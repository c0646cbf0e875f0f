"""OCI images, built with no daemon."""
