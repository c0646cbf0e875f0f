"""What runs found, the lanes of a CI run, and the summaries of both."""
