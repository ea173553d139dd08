"""Connects a coordinator and its sites through Flower. Only this package imports it."""

import logging
import os

# Flower reads these when it is imported.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
# It would log a dozen lines for every sum.
logging.getLogger("flwr").disabled = True
