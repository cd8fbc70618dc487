"""Writes the API table that ships with the package: generate_api_table.py TOOLKIT/include"""

import argparse
from pathlib import Path

from warplens_rules.model.api import SHIPPED_TABLE
from warplens_rules.model.api_headers import read_headers

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("include", type=Path, help="the folder that holds cuda_runtime_api.h")
    folder = parser.parse_args().include
    table = read_headers(lambda name: (folder / name).read_text(encoding="utf-8", errors="surrogateescape"))
    SHIPPED_TABLE.write_text(table, encoding="utf-8", newline="\n")
