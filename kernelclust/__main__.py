"""`python -m kernelclust` is the `kernelclust` command."""

from kernelclust.cli import main

if __name__ == "__main__":
    main(prog_name="kernelclust")
