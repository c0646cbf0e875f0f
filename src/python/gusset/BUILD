python_sources(sources=["**/*.py"])
