files(name="manual", sources=["**/*.md"])
