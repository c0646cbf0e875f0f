files(name="launchers", sources=["pants", "pants.toml"])
