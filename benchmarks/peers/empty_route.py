"""An empty FastAPI route, served by Phaseline's own code so that every setting is the same: --port PORT"""

import sys
from unittest.mock import AsyncMock, patch

from fastapi import FastAPI, Response

from phaseline.process.supervisor import Supervisor
from phaseline.runtime import wiring
from phaseline.runtime.renewable import RenewableApp
from phaseline.runtime.server import serve
from phaseline.settings.model import Settings

app = FastAPI(openapi_url=None)


@app.get("/readyz")
async def empty() -> Response:
    return Response()


async def start(supervisor: Supervisor, *_: object) -> tuple[RenewableApp, None]:
    served = RenewableApp(supervisor)
    await served.renew(AsyncMock(return_value=app))
    return served, None  # It has no history.


if __name__ == "__main__":
    with patch.object(wiring, "start", start):
        serve(Settings(port=int(sys.argv[2])), "api")
