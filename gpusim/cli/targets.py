"""The kinds of target: a kernel of a pack, a Python script, a CUDA program, and one kernel of a .cu or .ptx file.

Each is host code to run.
"""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import gpusim
from gpusim.cli import values
from gpusim.cli.scripts import run_script
from gpusim.cli.words import Request, sort_words, truth
from gpusim.diagnostics import InputError, did_you_mean, plural
from gpusim.machine.job import Job
from gpusim.numerics.formats import Array
from gpusim.nvrtc.files import PROGRAM_SUFFIXES
from gpusim.nvrtc.loading import CUDA_SUFFIXES
from gpusim.runtime import context
from gpusim.runtime.checking import is_chosen
from gpusim.runtime.example import Example
from gpusim.runtime.execution import note_unchecked
from gpusim.runtime.launch import Launch, first_launch, job_of
from gpusim.runtime.module import PtxKernel

if TYPE_CHECKING:
    from gpusim.cli.programs import ProgramRun

_COMPILER_OPTIONS = {"kernel", "fast_math", "use_fast_math", "fmad"}


@dataclass
class Target:
    """Something that the command line can run."""

    label: str
    host: Callable[[], Any]
    """Makes the launches."""
    is_script: bool = False
    """Whether it makes its own arrays and launches, as a Python script or a CUDA program does."""
    example: Example | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    kernel: str | None = None
    """For a script, the kernel whose launches are wanted."""
    file_kernel: gpusim.Kernel | None = None
    program: ProgramRun | None = None

    @property
    def status(self) -> int:
        """A program's own exit status, once it has run."""
        return self.program.status if self.program else 0

    def wants(self, job: Job) -> bool:
        return is_chosen(job, self.kernel)

    def launch(self, number: int = 1) -> Launch:
        """The host code runs only as far as that launch."""
        count = itertools.count(1)
        return first_launch(self.host, lambda job: self.wants(job) and next(count) == number)

    def launches(self) -> list[Launch]:
        """A script's launches also run, since its later ones may depend on them."""
        if not self.is_script:
            return [Launch(job_of(self.launch()))]
        found: list[Launch] = []

        def listen(job: Job) -> None:
            if self.wants(job):
                found.append(Launch(job))

        with context.changed(listeners=(listen,), check=False, debugger=None):
            self.host()
        if not found:
            raise self.no_launch()
        return found

    def no_launch(self) -> InputError:
        which = f"kernel `{self.kernel}`" if self.kernel else "kernel"
        if self.status:
            return InputError(f"{self.label} exited with {self.status} and launched no {which}; see `gpusim run`")
        launch = "kernel<<<grid, block>>>(...)" if self.program else "kernel[grid, block](...)"
        return InputError(f"{self.label} launched no {which}; it must call {launch}")


@cache
def examples() -> dict[str, Example]:
    return {example.name: example for point in entry_points(group="gpusim.packs") for example in point.load()}


def find_example(name: str) -> Example:
    if name not in examples():
        hint = did_you_mean(name, examples()) or "a file's name must end in .py, .ipynb, .cu or .ptx"
        raise InputError(f"there is no kernel `{name}` in `gpusim list`; {hint}")
    return examples()[name]


def resolve(words: list[str], small: bool = False, whole_programs: bool = True) -> list[Target]:
    """`small` chooses the default sizes that suit stepping. Without `whole_programs`, any `main` is ignored."""
    return targets_of(sort_words(words), small, whole_programs)


def targets_of(request: Request, small: bool = False, whole_programs: bool = True) -> list[Target]:
    targets = []
    mains, shared_sources = _programs_among(request) if whole_programs else ([], [])
    known: set[str] = set()
    for name in request.targets:
        suffix = Path(name).suffix.lower()
        if name in mains:
            targets.append(_program([name, *shared_sources], request))
            known |= _COMPILER_OPTIONS
        elif name in shared_sources:
            continue
        elif suffix in (".py", ".ipynb"):
            targets.append(_script(Path(name), request))
            known |= {"kernel"}
        elif suffix in (".ptx", *CUDA_SUFFIXES):
            targets.append(_file(Path(name), request))
            known |= {"grid", "block", "cluster", "shared", "seed", *_COMPILER_OPTIONS}
        else:
            targets += _pack_targets(find_example(name), request, small)
            known |= {"seed", *defaults(find_example(name))}
    if unknown := [name for name in request.options if name not in known]:
        choices = ", ".join(f"--{name.replace('_', '-')}" for name in sorted(known))
        remedy = "put its own arguments after --" if targets[0].is_script else "see also --help"
        raise InputError(
            f"there is no option --{unknown[0].replace('_', '-')} here; the target takes {choices}; {remedy}"
        )
    if (request.defines or request.include_dirs) and "fmad" not in known:
        raise InputError("-D and -I are for .cu files; leave them out")
    return targets


def resolve_one(words: list[str], small: bool = False, whole_programs: bool = True) -> Target:
    first, *others = resolve(words, small, whole_programs)
    if others:
        raise InputError(
            f"this command takes one target, but got {first.label} and {others[0].label}; "
            "`gpusim profile` compares several"
        )
    return first


def _seed(request: Request) -> int:
    return values.whole_numbers("--seed", request.options.get("seed", "0"))[0] % 2**32


# Kernels of a pack


def defaults(example: Example, small: bool = False) -> dict[str, Any]:
    """Its sizes, and its host function's other arguments."""
    parameters = inspect.signature(example.function).parameters.values()
    given = {p.name: p.default for p in parameters if p.default is not p.empty}
    return {**example.sizes, **(example.step_sizes if small else {}), **given, **example.scalars}


def _choices(name: str, text: str, default: Any) -> list[Any]:
    """A list with commas asks for a target for each item."""
    option = f"--{name.replace('_', '-')}"
    if isinstance(default, tuple):
        return [values.whole_numbers(option, text, (len(default),))]
    if isinstance(default, int):
        return [
            truth(option, t) if isinstance(default, bool) else values.whole_numbers(option, t)[0]
            for t in text.split(",")
        ]
    try:
        return [type(default)(item) for item in text.split(",")]
    except (TypeError, ValueError):
        raise InputError(f"{option} takes a value like {default!r}, not {text!r}") from None


def _pack_targets(example: Example, request: Request, small: bool) -> list[Target]:
    settings, names = defaults(example, small), iter(example.arrays)
    chosen = {name: _choices(name, text, settings[name]) for name, text in request.options.items() if name in settings}
    given: dict[str, Array] = {}
    for name, text in request.arguments:
        if (name := name or next(names, "")) not in example.arrays:
            raise InputError(
                f"{example.name} takes the arrays {', '.join(example.arrays)}; "
                "give sizes and other values as options, such as --m 8"
            )
        given[name] = np.asarray(
            values.argument(name, text, np.dtype(example.dtype), np.random.RandomState(_seed(request) + len(given)))
        )

    targets = []
    for combination in itertools.product(*chosen.values()):
        mine = settings | dict(zip(chosen, combination))
        for name, axes in example.arrays.items():  # An array that is given decides the sizes of the others.
            if name in given:
                mine |= dict(zip(axes.split(), given[name].shape[:: -1 if mine.get(f"transpose_{name}") else 1]))
        for name, axes in example.arrays.items():
            values.check_size(name, tuple(mine[axis] for axis in axes.split()))
        arguments = (
            example.inputs(_seed(request), **mine) | given | {k: v for k, v in mine.items() if k not in example.sizes}
        )
        label = " ".join([example.name, *(f"{name}={mine[name]}" for name in chosen if len(chosen[name]) > 1)])
        targets.append(Target(label, lambda a=arguments: example.function(**a), example=example, arguments=arguments))  # type: ignore[misc]
    return targets


# Scripts


def _script(path: Path, request: Request) -> Target:
    if not path.is_file():
        raise InputError(f"there is no file {path}; check the path")
    if request.arguments:
        raise InputError("a script makes its own arrays; put its own arguments after --")
    return Target(
        path.name, lambda: run_script(path, request.script_arguments), True, kernel=request.options.get("kernel")
    )


# Programs


def _programs_among(request: Request) -> tuple[list[str], list[str]]:
    """The files that are programs, and the source files that each of those is linked with."""
    if not any(Path(name).suffix.lower() in PROGRAM_SUFFIXES for name in request.targets):
        return [], []
    from gpusim.cli import programs

    mains, others = programs.split_sources(request.targets)
    if "grid" not in request.options:
        return mains, others if mains else []
    for name in mains:
        programs.say(f"`main` in {name} is not run; leave out --grid to run it")
        note_unchecked(f"`main` and the other host code in {name}")
    return [], []


def _program(sources: list[str], request: Request) -> Target:
    from gpusim.cli.programs import ProgramRun

    program = ProgramRun(sources, request)
    return Target(Path(sources[0]).name, program, True, kernel=request.options.get("kernel"), program=program)


# Files


def _file(path: Path, request: Request) -> Target:
    options = request.options
    module = gpusim.load(
        path,
        defines=request.defines,
        include_dirs=request.include_dirs,
        fast_math=request.fast_math,
        fmad=request.fmad,
    )
    if "kernel" not in options and len(names := list(module)) != 1:
        raise InputError(f"{path.name} has {plural(len(names), 'kernel')}; choose with --kernel: {', '.join(names)}")
    kernel = module[options["kernel"] if "kernel" in options else names[0]]
    target = Target(kernel.name, lambda: None, file_kernel=kernel)

    def host() -> None:
        target.arguments = _file_arguments(kernel, request)
        if missing := [f"--{name}" for name in ("grid", "block") if name not in options]:
            raise InputError(f"give the launch's shape with {' and '.join(missing)}, as in --grid 4 --block 16,16")
        grid, block = (values.whole_numbers(f"--{name}", options[name], (1, 2, 3)) for name in ("grid", "block"))
        [shared] = values.whole_numbers("--shared", options.get("shared", "0"))
        cluster = [values.whole_numbers("--cluster", options["cluster"], (1, 2, 3))] if "cluster" in options else []
        kernel[grid, block, 0, shared, *cluster](*target.arguments.values())

    target.host = host
    return target


def _file_arguments(kernel: gpusim.Kernel, request: Request) -> dict[str, Any]:
    """By name if the source has those names; otherwise in order."""
    wanted = (
        kernel._array_types
        if isinstance(kernel, PtxKernel)
        else dict.fromkeys(name or str(n) for n, (name, _) in enumerate(request.arguments))
    )
    named = {name: text for name, text in request.arguments if name in wanted}
    others = [text for name, text in request.arguments if name not in wanted]
    strange = [name for name, _ in request.arguments if name and name not in wanted]
    if len(named) + len(others) != len(wanted) or (strange and named):
        got = f"there is no `{strange[0]}`" if strange and named else f"it got {len(request.arguments)}"
        raise InputError(
            f"`{kernel.name}` takes {plural(len(wanted), 'argument')} ({', '.join(wanted)}), "
            f"and {got}; give each as in x=randn:32, out=zeros:1 or n=32"
        )
    random = np.random.RandomState(_seed(request))
    return {
        name: values.argument(name, named[name] if name in named else others.pop(0), dtype, random)
        for name, dtype in wanted.items()
    }


def take_block_choice(words: list[str], chosen: int | None) -> tuple[list[str], int | None]:
    """`--block 7` names a block to look at, unless the target is a file's kernel: then it is the launch's shape."""
    words = [part for word in words for part in (word.split("=", 1) if word.startswith("--block=") else [word])]
    is_file = any(Path(word).suffix.lower() in (".ptx", *CUDA_SUFFIXES) for word in words)
    is_shape = is_file and any(word.partition("=")[0] == "--grid" for word in words)
    ours = words[: words.index("--")] if "--" in words else words
    at = ours.index("--block") if "--block" in ours[:-1] and not is_shape else None
    if at is None or not words[at + 1].isdecimal():
        return words, chosen
    return words[:at] + words[at + 2 :], values.whole_numbers("--block", words[at + 1])[0]
