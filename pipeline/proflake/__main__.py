from proflake._cli.main import run

run()
