"""Compares estimates with the times that Kernel Tuner has measured for a kernel's variants.

It draws variants at random from those that ran on all the GPUs. For each GPU it prints Spearman's
rank correlation, the median error, the median of estimated over measured time, and the measured
time of the variant with the best estimate over that of the best one drawn.
"""

import argparse
import random
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from tuner_files import Arguments, Measurements, Setup, Variant, evaluate, source_of

from xptx.runtime import CompileError, DeviceError, Estimate, Gpu, KernelFault, LaunchError, load
from xptx.runtime.profile.gpus import find_gpu
from xptx.support.collecting import collect_rarely


def ranks(values: Sequence[float]) -> Sequence[float]:
    """Equal values share the mean of their ranks."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[places].tolist()


def summary(estimated: Sequence[float], measured: Sequence[float]) -> str:
    ratios = np.divide(estimated, measured)
    spearman = np.corrcoef(ranks(estimated), ranks(measured))[0, 1]
    choice = measured[int(np.argmin(estimated))] / min(measured)
    error = np.median(abs(ratios - 1))
    return f"{len(ratios):8} {spearman:9.2f} {error:13.0%} {np.median(ratios):6.2f} {choice:13.2f}"


def estimate(
    kernel: str,
    setup: Setup,
    variant: Variant,
    problem: Sequence[object],
    made: Arguments,
    gpu: Gpu,
) -> Estimate:
    assert setup.source is not None
    names = {**variant, "ProblemSize": [evaluate(size, variant) for size in problem]}
    grid, block = setup.sizes(names)
    macros = {f"grid_size_{axis}": size for axis, size in zip("xyz", [*grid, 1, 1], strict=False)}
    macros |= {f"block_size_{axis}": n for axis, n in zip("xyz", [*block, 1, 1], strict=False)}
    text = source_of(setup.source.read_text(), {**macros, **variant})
    with load(text, include_dirs=[setup.source.parent]) as program:
        for name in set(setup.variables) & set(program.globals):
            data = made.make(name, setup.variables[name], names).reshape(-1).view("u1")
            program.globals[name].reshape(-1).view("u1")[: len(data)] = data
        arguments = [made.make(at, each, names) for at, each in enumerate(setup.arguments)]
        shared_bytes = evaluate(setup.shared_bytes, names)
        return program[kernel].estimate(grid, block, *arguments, gpu=gpu, shared_bytes=shared_bytes)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("caches", nargs="+", metavar="GPU[@MHZ]=CACHE", help="as a100=times.json.gz")
    add("--description", type=Path, metavar="T1.json", help="the flags below override it")
    add("--source", type=Path, metavar="FILE.cu")
    add("--kernel", help="by default the one that the cache file names")
    add("--block", nargs="+", metavar="EXPRESSION")
    for axis in "xyz":
        add(f"--grid-div-{axis}", metavar="EXPRESSION", help="what divides the problem's size")
    add("--shared-bytes", metavar="EXPRESSION")
    add("-a", "--argument", action="append", dest="arguments", help=Arguments.__doc__)
    add("--variable", action="append", default=[], metavar="NAME=ARGUMENT")
    add("--where", default="True", metavar="EXPRESSION", help="draws only such variants")
    add("--count", type=int, default=100)
    add("--seed", type=int, default=0)
    add("--each", action="store_true", help="prints each variant's milliseconds too")
    return parser.parse_args()


def setup_of(options: argparse.Namespace) -> Setup:
    setup = Setup.read(options.description) if options.description else Setup()
    flags = {
        name: getattr(options, name) for name in ("source", "block", "shared_bytes", "arguments")
    }
    setup = replace(setup, **{name: given for name, given in flags.items() if given})
    for at, axis in enumerate("xyz"):
        setup.grid_divisors[at] = getattr(options, f"grid_div_{axis}") or setup.grid_divisors[at]
    setup.variables |= {each.partition("=")[0]: each.partition("=")[2] for each in options.variable}
    if setup.source is None or not setup.source.is_file():
        raise SystemExit("give the kernel's file, with --source or in a --description")
    return setup


def read_caches(given: Sequence[str]) -> Mapping[str, tuple[Gpu, Measurements]]:
    """A clock after a GPU's name is the one at which it ran, if that was not its boost clock."""
    found: dict[str, tuple[Gpu, Measurements]] = {}
    for title, _, path in (each.partition("=") for each in given):
        name, _, clock = title.partition("@")
        try:
            gpu = replace(find_gpu(name), clock_hz=1e6 * float(clock)) if clock else find_gpu(name)
        except (DeviceError, ValueError) as error:
            raise SystemExit(f"{title}: {error}") from None
        found[title] = gpu, Measurements.read(Path(path))
    return found


def main() -> None:
    options = parse()
    setup, caches, made = setup_of(options), read_caches(options.caches), Arguments()
    first_gpu, first = next(iter(caches.values()))
    common = (key for key in first.times if all(key in m.times for _, m in caches.values()))
    keys = sorted(key for key in common if evaluate(options.where, first.variants[key]))
    random.Random(options.seed).shuffle(keys)
    kernel, pairs = options.kernel or first.kernel, list[list[tuple[float, float]]]()
    for key in keys[: options.count]:
        try:
            one = estimate(kernel, setup, first.variants[key], first.problem_size, made, first_gpu)
            pairs.append([(Estimate(one, gpu).seconds, m.times[key]) for gpu, m in caches.values()])
        except (CompileError, DeviceError, KernelFault, KeyError, LaunchError) as error:
            print(f"{key} is left out: {error}", file=sys.stderr)
            continue
        if options.each:
            print(key, *(f"{1e3 * a:.4f}/{1e3 * b:.4f}" for a, b in pairs[-1]), flush=True)
    if len(pairs) < 2:
        raise SystemExit("fewer than two variants have both an estimate and a time")
    print(f"{'GPU':<14} variants  Spearman  median error  ratio  first choice")
    for title, column in zip(caches, zip(*pairs, strict=True), strict=True):
        print(f"{title:<14} {summary(*zip(*column, strict=True))}")


if __name__ == "__main__":
    collect_rarely()
    main()
