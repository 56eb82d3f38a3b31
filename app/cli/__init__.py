"""The `gmm` command."""


def main() -> None:
    # Spawned workers import this module again, and need none of the commands.
    from app.cli.commands import cli

    cli(prog_name="gmm")
