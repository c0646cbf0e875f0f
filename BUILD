files(name="launchers", sources=["gusset", "pants", "pants.toml", "remote-cache/*.toml"])
