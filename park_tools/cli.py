"""The `park` command. Subcommands import their libraries when they run, so that `park --help` starts quickly."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from types import FrameType
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from park_core.errors import InputError
from park_tools.commands import forecast, live, request
from park_tools.commands.development import adapt, benchmark, evaluate, simulate, train
from park_tools.commands.drives import importing, inspect, replay
from park_tools.commands.images import detect, occupancy
from park_tools.commands.maps import edit, export

COMMANDS: dict[str, Callable[..., None]] = {
    "import": importing.import_recording,
    "inspect": inspect.inspect,
    "calibrate": inspect.calibrate,
    "detect": detect.detect,
    "replay": replay.replay,
    "edit": edit.edit,
    "export": export.export,
    "occupancy": occupancy.occupancy,
    "forecast": forecast.forecast,
    "backtest": forecast.backtest,
    "run": live.run,
    "play": live.play,
    "request": request.request,
    "demo": live.demo,
    "simulate": simulate.simulate,
    "adapt": adapt.adapt,
    "train": train.train,
    "teach": train.teach,
    "eval": evaluate.evaluate,
    "trial": benchmark.trial,
    "bench": benchmark.bench,
}
DEFAULT_ENVIRONMENT = {
    # NumPy's matrices are small here, and OpenBLAS's threads busy-wait, which is many times slower on a loaded
    # machine. PyTorch reads OMP_NUM_THREADS and MKL_NUM_THREADS instead, so training keeps all cores.
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_LOG_LEVEL": "SILENT",  # failures are reported once, as an InputError
    "ORT_DISABLE_TELEMETRY": "1",  # also for the libraries that import ONNX Runtime themselves
    "PYDANTIC_DISABLE_PLUGINS": "__all__",  # looking for plugins reads every installed package's metadata
}
USAGE_EXIT_STATUS = 2
GC_ALLOCATION_THRESHOLD = 20_000  # with the default, collections take a tenth of the time of the imports


class PlainHelpGroup(TyperGroup):
    """Lists the commands as plain text. Formatting the list with rich would double the time of `park --help`."""

    def __init__(self, **options: Any) -> None:
        options["rich_markup_mode"] = None
        super().__init__(**options)
        for command in self.commands.values():
            command.short_help = (command.help or "").partition("\n\n")[0]  # otherwise truncated to one line


app = typer.Typer(
    cls=PlainHelpGroup,
    subcommand_metavar="COMMAND [ARGS]...",
    help="Find parking slots in a vehicle's cameras, map them, and choose one that will still be free.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command_name, command in COMMANDS.items():
    app.command(command_name)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"park {version('valet_parking')}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _handle_global_options(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")] = False,
) -> None:
    if context.invoked_subcommand is None:
        print(context.get_help())
        raise typer.Exit(USAGE_EXIT_STATUS)


def _exit_on_signal(signal_number: int, _frame: FrameType | None) -> None:
    """Unwind the stack, so that temporary files are removed and child processes are stopped."""
    signal.signal(signal_number, signal.SIG_DFL)  # a second signal terminates at once
    sys.exit(128 + signal_number)


def _configure_process() -> None:
    for name, value in DEFAULT_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)  # the collections at exit then skip all modules
    signal.signal(signal.SIGTERM, _exit_on_signal)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for file names that are not valid in the locale's encoding


def main() -> None:
    """Run `park` with `sys.argv`. Bad input ends it with one line on standard error and a non-zero exit status."""
    _configure_process()
    try:
        sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:
        message = error.format_message()
    except InputError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except UnicodeEncodeError as error:
        message = f"{error.object[:200]!r} cannot be encoded as {error.encoding}; if it is a file's name, rename it"
    except MemoryError:
        message = "out of memory; use a smaller input, or raise the process's memory limit"
    sys.exit(f"park: {message}")
