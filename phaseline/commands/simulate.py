"""`phaseline simulate`."""

from phaseline.client import simulate_at
from phaseline.commands.shared.options import Seed, Url
from phaseline.settings.loading import load_settings


def simulate(seed: Seed = None, url: Url = None) -> None:
    """Send a simulated fleet's events to a running Phaseline until Ctrl-C."""
    settings = load_settings(url=url, seed=seed)
    print("Sending simulated events. Ctrl-C stops it.", flush=True)
    simulate_at(settings.url, settings.seed, settings.token)
