"""Messages and progress bars. They go to standard error, so that standard output can be piped."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


class LazyConsole:
    """Standard error as a rich console. It imports rich on first use, so that a silent command starts sooner."""

    @cached_property
    def rich_console(self) -> "Console":
        """The underlying console, which prints text verbatim."""
        from rich.console import Console

        return Console(stderr=True, markup=False, highlight=False, soft_wrap=True)

    def print(self, text: object, style: str | None = None) -> None:
        """Print `text`, in `style` if standard error is a terminal."""
        self.rich_console.print(text, style=style)

    def status(self, text: str) -> AbstractContextManager[object]:
        """Return a context that shows `text` with a spinner."""
        return self.rich_console.status(text)


console = LazyConsole()


@contextmanager
def show_progress(label: str, total: int, done: int = 0) -> Iterator[Callable[[], None]]:
    """Show a progress bar if standard error is a terminal. Yield the function that advances it by one."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.progress import Progress

    redirect_stdout = sys.stdout.isatty()  # printed lines would otherwise run into the bar
    with Progress(console=console.rich_console, transient=True, redirect_stdout=redirect_stdout) as progress:
        task = progress.add_task(label, total=total, completed=done)
        yield lambda: progress.advance(task)
