from dpm.cli import main

main(prog_name="dpm")
