"""The default design against the bound, through HTTP."""

from benchmarks.armo import PILOTS
from benchmarks.harness import Case, paper, timed
from rispilot import Client
from tests.support.cases import cdl_kernel


def near_the_bound(bench):
    title = (
        "`armo-joint`: dB above the bound (0.5; standard 0.3), and speed against Algorithm 1 (10x)"
    )
    bench.table(title, "Case", *(f"{q} pilots" for q in PILOTS), "Worst less `armo`, dB (0)")
    for case in bench.cases:
        cells, losses = [], []
        for pilots in PILOTS:
            design, seconds = bench.design(case, 5, pilots=pilots)
            gap = bench.at_most(
                design.predicted_nmse_db - design.bound_nmse_db, 0.3 if case == Case() else 0.5
            )
            cells.append(f"{gap}, {bench.at_least(paper(case, pilots).seconds / seconds, 10)}")
            both = (
                bench.client.design(
                    case.kernel, snr_db=10, pilots=pilots, method=method, **case.geometry
                )
                for method in ("armo-joint", "armo")
            )
            losses.append(next(both).predicted_nmse_db - next(both).predicted_nmse_db)
        bench.row(case, *cells, bench.at_most(max(losses), 0))


def large_array(bench):
    bench.table(
        "16 antennas, 32 x 32 elements, `kronecker`, 256 pilots",
        *("Model", "dB above the bound (0.5)", "Seconds", "Algorithm 1, standard, 200 pilots, s"),
        "Peak memory of all processes, MiB (1,024)",
    )
    slow = paper(Case(), 200).seconds
    for model in ("CDL-A", "CDL-C"):
        sides = {"bs": cdl_kernel(16, (1, 1), model), "ris": cdl_kernel(1, (32, 32), model)}
        with bench.new_server() as server, Client(server.url) as client:
            fields = {"antennas": 16, "elements": (32, 32), "pilots": 256, "snr_db": 10}
            design, seconds = timed(lambda: client.design({"kronecker": sides}, **fields))  # noqa: B023
            gap = bench.at_most(design.predicted_nmse_db - design.bound_nmse_db, 0.5)
            bench.row(
                model,
                gap,
                bench.at_most(seconds, slow),
                slow,
                bench.at_most(server.peak_mib(), 1024, "{:.0f}"),
            )


PARTS = near_the_bound, large_array
