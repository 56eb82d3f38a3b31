"""Every command, in the order of the help page."""

from collections.abc import Callable

import typer

from app.cli import flags, models, service, uploads

cli = typer.Typer(
    help="Fit Gaussian mixtures and serve calibrated anomaly scores.",
    epilog="Keys are read from GMM_API_KEY or GMM_SCORE_KEY.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_PANELS: dict[str, list[Callable[..., None]]] = {
    "Train and score": [uploads.train, uploads.score, uploads.evaluate],
    "Models": [models.list_, models.show, models.promote, models.rollback, models.delete],
    "Jobs": [models.jobs, models.cancel],
    "Run the service": [service.serve, service.worker, service.backup, service.restore],
}
for panel, commands in _PANELS.items():
    for command in commands:
        cli.command(command.__name__.rstrip("_"), cls=flags.Command, rich_help_panel=panel)(command)
