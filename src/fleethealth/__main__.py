from fleethealth.cli.main import main

main(prog_name="fleethealth")
