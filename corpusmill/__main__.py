from corpusmill.cli.main import run

run()
