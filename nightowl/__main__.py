"""The `nightowl` program's entry point."""

from nightowl_base.namesakes import own_packages


def main() -> None:
    with own_packages():
        from harness.cli.main import main as run_command

        run_command()


if __name__ == "__main__":
    main()
