"""Makes a synthetic table with dpmm, in its own environment: peer.py METHOD CODES SIZES OUTPUT."""

import sys

import numpy as np
import pandas as pd
from dpmm.pipelines import AIMPipeline, MSTPipeline

if __name__ == "__main__":
    method, given, sizes, output = sys.argv[1:]
    codes = pd.DataFrame(np.load(given)).add_prefix("column")
    pipeline = {"MST": MSTPipeline, "AIM": AIMPipeline}[method](
        epsilon=1, delta=1e-6, n_jobs=1, disable_processing=True
    )
    pipeline.fit(codes, dict(zip(codes, map(int, sizes.split(",")), strict=True)))
    np.save(output, pipeline.generate(n_records=len(codes))[list(codes)].to_numpy(np.int64))
