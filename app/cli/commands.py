"""Every command, in the order of the help page."""

import typer

from app.cli import service

cli = typer.Typer(
    help="Fit Gaussian mixtures and serve calibrated anomaly scores.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (service.serve, service.worker, service.backup, service.restore):
    cli.command(rich_help_panel="Run the service")(command)
