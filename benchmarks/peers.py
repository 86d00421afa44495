"""The libraries that Agrupa is held against, each called in its fastest ordinary way."""

import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import fastcluster
import numpy as np
import pandas as pd
import quitefastmst
from scipy.cluster import hierarchy

from benchmarks.harness import SelfTimed


def tree_peers(rows, linkage):
    """Each returns the merge heights."""
    if rows.ndim == 1:
        libraries = {"fastcluster": fastcluster, "SciPy": hierarchy}
        return {
            name: lambda module=module: module.linkage(rows, linkage)[:, 2]
            for name, module in libraries.items()
        }
    if linkage == "single" and rows.shape[1] > 1:
        return {"quitefastmst": lambda: quitefastmst.mst_euclid(rows)[0]}
    build = fastcluster.linkage if linkage in ("complete", "average") else fastcluster.linkage_vector
    return {"fastcluster": lambda: build(rows, linkage)[:, 2]}


def in_r(table, expression):
    """Evaluate an expression on the data frame `x` with R's cluster package. Only that is timed."""
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(table).to_csv(Path(folder, "x.csv"), index=False)
        script = (
            'library(cluster); x <- read.csv("x.csv", stringsAsFactors = TRUE);'
            f'time <- system.time(y <- {expression})[["elapsed"]]; writeBin(c(time, as.numeric(y)), "y.bin")'
        )
        subprocess.run(["Rscript", "-e", script], cwd=folder, check=True)
        values = np.fromfile(Path(folder, "y.bin"))
    return SelfTimed(float(values[0]), values[1:])


def loopback(size):
    """A function that sends `size` ready bytes to a reused buffer over a bare loopback socket."""
    payload, buffer = b"\1" * size, memoryview(bytearray(b"\0") * size)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        sender, receiver = socket.create_connection(listener.getsockname()), listener.accept()[0]

    def transfer():
        thread = threading.Thread(target=sender.sendall, args=(payload,))
        thread.start()
        received = 0
        while received < size:
            received += receiver.recv_into(buffer[received:])
        thread.join()

    return transfer
