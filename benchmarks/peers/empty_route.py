"""An empty FastAPI route, served by Phaseline's own code so that every setting is the same: --port PORT"""

import sys
from unittest.mock import AsyncMock, patch

from fastapi import FastAPI, Response

from phaseline.runtime import wiring
from phaseline.runtime.server import serve
from phaseline.settings.model import Settings

app = FastAPI(openapi_url=None)


@app.get("/readyz")
async def empty() -> Response:
    return Response()


if __name__ == "__main__":
    with patch.object(wiring, "start", AsyncMock(return_value=(app, None))):  # It has no history.
        serve(Settings(port=int(sys.argv[2])), "api")
