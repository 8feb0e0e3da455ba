"""`python -m lesionlab` is the `lesionlab` command."""

from lesionlab.cli.main import main

if __name__ == "__main__":
    main()
