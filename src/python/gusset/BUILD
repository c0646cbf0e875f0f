python_sources(sources=["**/*.py"])

# For tests that copy Gusset into a scratch repository, and import none of it.
files(name="as-files", sources=["**/*.py", "**/*.sh"])
