"""Telling what GDAL reaches by an address from a file on this machine."""

import os
import re


def is_remote(path: str) -> bool:
    return bool(re.search(r"(https?|ftp|s3|gs|az)://|/vsi(curl|s3|gs|az)", path))


def is_address(path: str) -> bool:
    """Remote, or in GDAL's own notation, as for a member of an archive or a subdataset."""
    return is_remote(path) or bool(re.match(r"/vsi|\w{2,}:", path) and not os.path.exists(path))
