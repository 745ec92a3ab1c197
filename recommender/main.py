"""The command `vpa-recommender`."""

import os

from vpa.program import Context, run


def main() -> None:
    # Read when numpy loads. Nothing here uses BLAS, whose threads would only cost memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # With huge pages, the rows of a matrix that are not in use yet would take memory too.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    from recommender.flags import Flags
    from recommender.loop import Recommender

    async def serve(flags: Flags, context: Context) -> None:
        await context.lead(Recommender(flags, context).run)

    run("vpa-recommender", Flags, serve)
