from corpusmill.cli import run

run()
