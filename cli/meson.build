cli_sources = []
cli_deps = []
