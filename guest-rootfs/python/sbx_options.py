"""The options of a call. They are environment variables, which sbx.eval(7) describes."""

import os
from dataclasses import dataclass


@dataclass
class Options:
    full_data: bool = False
    show_saved_images: bool = False


# A template's Python has the defaults, so that these variables never cost a sandbox its warm start.
current = Options()


def read_from_environment() -> None:
    current.full_data = os.environ.get("SBX_EVAL_FULL_DATA") == "1"
    current.show_saved_images = os.environ.get("SBX_EVAL_SHOW_SAVED_IMAGES") == "1"
