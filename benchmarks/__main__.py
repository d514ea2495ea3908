"""Run some or all of the benchmarks, and print their tables."""

import argparse
import importlib
import os
import warnings

SECTIONS = (
    "armo",
    "joint",
    "hardware",
    "receivers",
    "interfaces",
    "learning",
    "tracking",
    "wideband",
    "testbed",
    "sizes",
    "costs",
    "watching",
    "ablation",
    "scaling",
    "radios",
    "load",
)


def main():
    parser = argparse.ArgumentParser(prog="benchmarks")
    parser.add_argument(
        "sections", nargs="*", help=f"of {', '.join(SECTIONS)}; add .name for a part"
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="turns the scenes and redraws the noise"
    )
    options = parser.parse_args()
    # Both sides of every ratio get one thread, and the BLAS kernel that suits the processor.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    from benchmarks import harness
    from rispilot import RispilotWarning

    # Baselines are misused on purpose, and say so.
    warnings.filterwarnings("ignore", category=RispilotWarning)
    with harness.Bench(options.seed) as bench:
        for section in options.sections or SECTIONS:
            name, _, part = section.partition(".")
            module = importlib.import_module(f"benchmarks.{name}")
            for run in [getattr(module, part)] if part else module.PARTS:
                run(bench)
        print(f"\n{bench.met} of {bench.checked} figures met their targets.")


if __name__ == "__main__":
    main()
