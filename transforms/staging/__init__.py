"""The steps of a build. pipelines/build_graph.py puts them in order."""
