"""The application for `uvicorn demur.main:app`, configured by `DEMUR_*` variables."""

from demur.api.app import Service
from demur.logs import start_logging
from demur.schema.settings import load_settings

start_logging()
app = Service(load_settings())
