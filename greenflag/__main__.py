from greenflag.cli import main

main(prog_name="greenflag")
