"""What reelseek's own processes print: its messages, and libraries' errors."""

import logging
import sys
import warnings


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return level + super().format(record)


def _is_for_users(record: logging.LogRecord) -> bool:
    """Prefect would repeat a stage's failure, with a traceback."""
    library = record.name.partition(".")[0]
    return library == "reelseek" or (record.levelno >= logging.ERROR and library != "prefect")


def set_up_logs() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    handler.addFilter(_is_for_users)
    logging.basicConfig(level=logging.ERROR, handlers=[handler])
    logging.getLogger("reelseek").setLevel(logging.INFO)
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
