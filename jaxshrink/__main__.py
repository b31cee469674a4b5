from jaxshrink.cli import main

main(prog_name="jaxshrink")
