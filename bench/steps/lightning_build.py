"""Prints this Python's PyTorch and Lightning as conda specs. PyTorch's builds of one version differ in speed."""
import json, pathlib, sys

import lightning
import torch

records = pathlib.Path(sys.prefix, "conda-meta").glob(f"pytorch-{torch.__version__}-*.json")
build = "".join(f"={json.loads(record.read_text())['build']}" for record in records)
print(f"pytorch={torch.__version__}{build} lightning={lightning.__version__}")
