"""The public interface as a flat table of facts, such as `"gpusim.why(depth)": "keyword-only, default 1"`.

To pin a release, set `gpusim.__version__` and run `python -m tests.releases.interface`. It writes VERSION.json beside
this file. Never edit the file of an earlier release.
"""

import contextlib
import dataclasses
import functools
import inspect
import io
import json
import tempfile
import tomllib
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np
import typer

import cuda_backend
import gpusim
import pytest_gpusim
from gpusim import ascend, cuda, layout
from gpusim.cli import main
from gpusim.cli.course_judge import Judge

HERE = Path(__file__).parent
MODULES = ("gpusim", "gpusim.cuda", "gpusim.layout", "gpusim.ascend", "kernels_py", "kernels_py.tiles", "cuda_backend")
PACKAGES = ("gpusim", "kernels_py", "cuda_backend")
PRIVATE_CONSTRUCTORS = ("Launch", "Module", "DeviceArray", "Kernel")
PUBLIC_OPERATORS = ("__call__", "__getitem__", "__setitem__", "__len__", "__iter__", "__contains__")
PRESENT = "present"
ABSENT = object()


def describe():
    """Every fact about the interface of the code as it is now."""
    with tempfile.TemporaryDirectory() as folder:
        return dict(
            [*exported_names(), *returned_objects(), *commands(), *target_options(Path(folder)), *plugin_interfaces()]
        )


# Names and signatures


def exported_names():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            if hasattr(module, name):
                yield from facts_about(f"{module.__name__}.{name}", getattr(module, name))


def facts_about(path, value):
    if isinstance(value, type) and not is_ours(value):  # such as `cuda.float16`
        yield path, f"{value.__module__}.{value.__name__}"
    elif isinstance(value, type):
        yield from class_facts(path, value)
    elif isinstance(value, ModuleType | SimpleNamespace):
        yield path, PRESENT
        for name in namespace_members(value):
            yield from facts_about(f"{path}.{name}", getattr(value, name))
    elif callable(value):
        yield from signature_facts(path, value)
    else:
        yield path, value if isinstance(value, int) else PRESENT


def is_ours(value):
    return getattr(value, "__module__", "").partition(".")[0] in PACKAGES


def namespace_members(namespace):
    if hasattr(namespace, "__all__"):
        return namespace.__all__
    names = [name for name in vars(namespace) if not name.startswith("_")]
    if isinstance(namespace, ModuleType):  # What it merely imports is no member.
        return [name for name in names if getattr(vars(namespace)[name], "__module__", "") == namespace.__name__]
    return names


def class_facts(path, cls):
    if cls.__name__ in PRIVATE_CONSTRUCTORS or not inspect.isfunction(cls.__init__):
        yield path, PRESENT
    else:
        yield from signature_facts(path, cls)
    if issubclass(cls, BaseException):
        for base in cls.__mro__[1:-1]:
            yield f"{path} derives from {base.__name__}", PRESENT
    if dataclasses.is_dataclass(cls):
        for field in dataclasses.fields(cls):
            if not field.name.startswith("_"):
                yield f"{path}.{field.name}", PRESENT
    for name in sorted({name for base in cls.__mro__ if is_ours(base) for name in vars(base)}):
        member = inspect.getattr_static(cls, name)
        if name in PUBLIC_OPERATORS:
            yield f"{path}.{name}", PRESENT
        elif name.startswith("_"):
            continue
        elif inspect.isfunction(member):
            yield from signature_facts(f"{path}.{name}", functools.partial(member, "self"))
        elif isinstance(member, staticmethod | classmethod):
            yield from signature_facts(f"{path}.{name}", getattr(cls, name))
        else:
            yield f"{path}.{name}", PRESENT


def signature_facts(path, function):
    yield path, "callable"
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        kind = parameter.kind.description
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{path}({kind})", PRESENT
            continue
        if parameter.kind is not parameter.KEYWORD_ONLY:
            kind += f" at {position}"
        default = "required" if parameter.default is parameter.empty else f"default {parameter.default!r}"
        yield f"{path}({parameter.name})", f"{kind}, {default}"


# What calls return, and what observers are given


@cuda.jit
def double(x, y):
    value = x[cuda.threadIdx.x]
    y[cuda.threadIdx.x] = value + value


class FirstEffect(gpusim.Observer):
    step = None

    def on_effect(self, step):
        if self.step is None and step.accesses:
            self.step = step


def returned_objects():
    """The classes of these objects are private, so only the attributes that the manual lists are looked for."""
    x = np.ones(32, np.float32)
    launch = double[1, 32].bind(x, x.copy())
    with gpusim.observe(FirstEffect()) as observer:
        launch.run()
    finding = gpusim.check(double[1, 33].bind(x, x.copy()))[-1]  # Thread 32 reads out of bounds.
    profile = gpusim.profile(launch)
    trace = gpusim.trace(launch)
    product = ascend.gemv(np.ones(16, np.float16), np.ones((16, 16), np.float16))
    atom = layout.mma_atom("m16n8k16", "f16")
    tiled_copy = layout.make_tiled_copy(layout.CopyAtom(np.float32, 32), layout.Layout((4, 8)))
    access = observer.step.accesses[0]
    documented = {
        "kernel": (double, "name forall specialize"),
        "kernel[grid, block]": (double[1, 32], "bind"),
        "launch": (launch, "name grid block shared_bytes ptx inputs run"),
        "finding": (finding, "kind message places notes help block thread is_warning as_dict"),
        "finding.places[0]": (finding.places[0], "file line column text"),
        "KernelError": (gpusim.KernelError(finding), "finding"),
        "KernelWarning": (gpusim.KernelWarning(finding), "finding"),
        "CompileError": (gpusim.CompileError(finding), "finding"),
        "profile": (profile, "totals lines verdict"),
        "why": (gpusim.why(launch, "y[3]"), "value inputs errors lost_addends"),
        "trace": (trace, "findings cut"),
        "trace[0]": (trace[0], "file line source summary lanes variables changed shuffle_sources"),
        "report": (cuda_backend.Report("k", (), None, False), "kernel compared gpu replayed caveats"),
        "observed step": (observer.step, "mask inputs outputs batch accesses op"),
        "observed step.op.instruction": (observer.step.op.instruction, "opcode modifiers place"),
        "observed batch": (observer.step.batch, "shape blocks"),
        "observed access": (access, "kind offset size mask allocation"),
        "observed access.allocation": (access.allocation, "name space"),
        "gemv": (product, "result mmads copies fractals bytes_moved l0c_useful_fraction"),
        "gemv.copies[0]": (product.copies[0], "operand source target nbytes fractals"),
        "layout": (layout.Layout((4, 8)), "shape stride size cosize rank"),
        "mma_atom": (atom, "m n k a b c"),
        "tiled_copy": (tiled_copy, "atom tile layout_tv partition"),
        "judge": (Judge(Path(), 0), "normal blank fail call launch expect at_most at_least"),
        **{name: (getattr(cuda, name), "x y z") for name in ("threadIdx", "blockIdx", "blockDim", "gridDim")},
    }
    for label, (value, names) in documented.items():
        for name in names.split():
            attribute = getattr(value, name, ABSENT)
            if inspect.ismethod(attribute):
                yield from signature_facts(f"{label}.{name}", attribute)
            elif attribute is not ABSENT:
                yield f"{label}.{name}", PRESENT
    line_counters = next(iter(profile.lines.values()))
    dictionaries = {"profile.totals": profile.totals, "profile.lines": line_counters, "as_dict": finding.as_dict()}
    for label, keys in dictionaries.items():
        for key in keys:
            yield f"{label}[{key}]", PRESENT


# The command line


def run_command(*words):
    """Returns the exit status and the standard output."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = main([str(word) for word in words])
    return status, printed.getvalue()


def commands():
    with mock.patch.object(typer.Typer, "__call__", autospec=True) as run_app:
        run_command("--help")
    root = typer.main.get_command(run_app.call_args.args[0])
    for path, command in {"$ gpusim": root, **{f"$ gpusim {n}": c for n, c in root.commands.items()}}.items():
        yield path, "callable"
        arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
        for parameter in command.params:
            default = "required" if parameter.required else f"default {parameter.default}"
            if parameter in arguments:
                names, kind = [f"argument {arguments.index(parameter)}"], "positional"
            else:
                names, kind = parameter.opts + parameter.secondary_opts, "flag" if parameter.is_flag else "option"
            for name in names:
                yield f"{path}({name})", f"{kind}, {default}"
                for choice in getattr(parameter.type, "choices", ()):
                    yield f"{path}({name}) takes {choice}", PRESENT


PTX = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k(.param .u64 x) { ret; }"
SCRIPT = """
from gpusim import cuda

@cuda.jit
def k():
    pass

k[1, 1]()
"""
FILE_OPTIONS = ("--kernel k", "--grid 2", "--block 4,4", "--shared 16", "--seed 1")
COMPILER_OPTIONS = ("-D N=2", "-DN", "-I include", "--fast-math", "--use_fast_math", "--fmad=false")
ARGUMENTS = ("x=randn:4", "x=rand:4x8:f16", "x=zeros:4", "x=ones:4", "x=arange:4", "x=null", "zeros:4")


def target_options(folder):
    """Targets read their own options, which the commands do not declare. So each one is tried."""
    for example in json.loads(run_command("list", "--json")[1]):
        if example["name"] in import_module("kernels_py").__all__:  # Other packs may be installed too.
            yield f"target {example['name']}", PRESENT
            for option, default in example["options"].items():
                yield f"target {example['name']}(--{option.replace('_', '-')})", f"option, default {default}"
    yield "pack target: --seed", f"status {run_command('run', 'sgemv', '--m', 4, '--k', 16, '--seed', 1)[0]}"

    script = folder / "script.py"
    script.write_text(SCRIPT, encoding="utf-8")
    for words in ("--kernel k", "-- --own-option"):
        yield f"script target: {words}", f"status {run_command('run', script, *words.split())[0]}"

    file = folder / "k.ptx"
    file.write_text(PTX, encoding="utf-8")
    shape = ("--grid", 1, "--block", 1)
    for words in (*ARGUMENTS, *(f"x=zeros:4 {option}" for option in FILE_OPTIONS)):
        yield f"file target: {words}", f"status {run_command('run', file, *shape, *words.split())[0]}"

    # The PTX module stands in for a compiled one, so that NVRTC is not needed.
    with mock.patch("gpusim.load", return_value=gpusim.load(file)) as load:
        for words in COMPILER_OPTIONS:
            status, _ = run_command("run", folder / "k.cu", *shape, "x=zeros:4", *words.split())
            passed = [load.call_args.kwargs[name] for name in ("defines", "include_dirs", "fast_math", "fmad")]
            yield f"file target: {words}", f"status {status}, loaded with {passed}"


# pytest and entry points


def plugin_interfaces():
    parser = mock.Mock()
    pytest_gpusim.pytest_addoption(parser)
    for call in parser.addoption.call_args_list:
        for option in call.args:
            yield f"pytest option {option}", call.kwargs.get("action", "store")

    config = mock.Mock(**{"getoption.return_value": False})
    pytest_gpusim.pytest_configure(config)
    for call in config.addinivalue_line.call_args_list:
        if call.args[0] == "markers":
            yield f"pytest marker {call.args[1].partition(':')[0]}", PRESENT

    for name, value in vars(pytest_gpusim).items():
        # pytest 8.4 changed how it marks a fixture.
        if hasattr(value, "_fixture_function_marker") or hasattr(value, "_pytestfixturefunction"):
            yield f"pytest fixture {name}", PRESENT

    project = tomllib.loads((HERE.parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for group, points in {"console_scripts": project["scripts"], **project["entry-points"]}.items():
        for name in points:
            yield f"entry point {group}: {name}", PRESENT


if __name__ == "__main__":
    facts = describe()
    with (HERE / f"{gpusim.__version__}.json").open("x", encoding="utf-8") as pinned:
        pinned.write(json.dumps(facts, indent=0, sort_keys=True) + "\n")
