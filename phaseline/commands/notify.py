"""`phaseline notify`."""

from pathlib import Path
from typing import Annotated

import typer

from phaseline.client import DEFAULT_URL
from phaseline.commands.shared.options import Config, Url
from phaseline.notify.message import trial
from phaseline.notify.process import Orders
from phaseline.notify.process import notify as run
from phaseline.notify.receiver import Receiver
from phaseline.settings.loading import load_settings
from schemas.errors import Unavailable, UserError, WrongCall


def _try_each(orders: Orders) -> None:
    failures = []
    for receiver in [Receiver(number, [route]) for number, route in enumerate(orders.routes, 1)]:
        try:
            receiver.send(trial(receiver.markup, orders.public_url))
            print(f"{receiver.name}: sent", flush=True)
        except Unavailable as error:
            failures.append(str(error))
    if failures:
        raise UserError("; ".join(failures))


def notify(
    test: Annotated[bool, typer.Option("--test", help="Send one message on each route, and end.")] = False,
    url: Url = None,
    data_dir: Annotated[
        Path | None, typer.Option(help="Where it records what it has delivered.", show_default="per user")
    ] = None,
    config: Config = None,
) -> None:
    """Tell people when a finding or a failed verdict begins and ends, on the routes in the setting `notify`."""
    settings = load_settings(config, url=url, data_dir=data_dir)
    if not settings.notify:
        raise WrongCall("there is nobody to tell; list routes under `notify` in the config file, and give --config")
    url = settings.url or DEFAULT_URL
    folder = str(settings.data_folder)
    orders = Orders(settings.notify, url, settings.token, settings.links_to(url), folder, settings.log_format)
    if test:
        _try_each(orders)
    else:
        run(orders)
