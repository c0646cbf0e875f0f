files(name="launchers", sources=["gusset", "pants", "pants.toml", "remote-cache/*.toml"])

files(name="changelog", sources=["CHANGELOG.md"])

files(name="git-attributes", sources=[".gitattributes"])

files(name="packaging", sources=["pyproject.toml", "hatch_build.py", "README.md", "LICENSE"])

files(name="workflows", sources=[".github/**/*.yml"])
