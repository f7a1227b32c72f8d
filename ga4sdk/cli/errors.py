"""Maps exceptions to exit codes, and prints a message instead of a traceback."""

import contextlib
import json
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import click

from ga4sdk.errors import AssertionFailedError, ConcurrentRunError, Ga4Error
from ga4sdk.option_names import use_flag_names
from ga4sdk.paths import get_relative_path

EXIT_FAILED, EXIT_ERROR, EXIT_LOCKED, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 1, 2, 3, 130, 141
JSON_FLAG, TRACEBACK_FLAG = "ga4sdk.json", "ga4sdk.traceback"


class ErrorHandlingGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows, click would replace a quoted glob with its matches. FileExport expands globs itself.
        options["windows_expand_args"] = False
        return super().main(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with use_flag_names():
                return super().invoke(ctx)
        except click.ClickException as error:
            _print_as_json(ctx, error, error.format_message())
            raise
        except BrokenPipeError:  # click would exit with EXIT_FAILED.
            _discard_output()
            sys.exit(EXIT_BROKEN_PIPE)
        except click.exceptions.Exit, click.Abort:
            raise
        except KeyboardInterrupt as error:
            _exit_with_error(
                ctx,
                error,
                "Interrupted. The tables keep their last committed state; the next run continues.",
                EXIT_INTERRUPTED,
            )
        except Exception as error:
            message = _describe_user_error(error)
            if message is None or ctx.meta.get(TRACEBACK_FLAG):
                with _ignore_broken_pipe():
                    traceback.print_exception(error)
            _exit_with_error(ctx, error, message or f"Unexpected error in ga4sdk: {error!r}", _get_exit_code(error))


def _get_exit_code(error: Exception) -> int:
    if isinstance(error, AssertionFailedError):
        return EXIT_FAILED
    return EXIT_LOCKED if isinstance(error, ConcurrentRunError) else EXIT_ERROR


def _describe_user_error(error: Exception) -> str | None:
    """Return the message for `error`, with the line of the user's code, or None if it is a fault in ga4sdk."""
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: {error.msg}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_user_file(frame.filename)]
    location = f"{get_relative_path(frames[-1].filename)}, line {frames[-1].lineno}: " if frames else ""
    if isinstance(error, Ga4Error):
        return location + str(error)
    if frames:
        return f"{location}{type(error).__name__}: {error}\nPass --traceback to see the traceback."
    return f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else None


def _is_user_file(filename: str) -> bool:
    file = Path(filename).resolve()
    library_directories = [Path(__file__).parents[1], Path(sysconfig.get_path("stdlib"))]
    is_library = {"site-packages", "dist-packages"} & {*file.parts} or any(
        file.is_relative_to(directory.resolve()) for directory in library_directories
    )
    return file.is_file() and not is_library


def _discard_output() -> None:
    """Redirect closed streams to the null device, or Python's final flush would fail and change the exit code."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextlib.contextmanager
def _ignore_broken_pipe() -> Iterator[None]:
    """Keep an error's exit code when its message cannot be written."""
    try:
        yield
    except BrokenPipeError:
        _discard_output()


def _print_as_json(ctx: click.Context, error: BaseException, message: str) -> None:
    if ctx.meta.get(JSON_FLAG):
        with _ignore_broken_pipe():
            click.echo(json.dumps({"error": type(error).__name__, "message": message}, indent=2))


def _exit_with_error(ctx: click.Context, error: BaseException, message: str, code: int) -> NoReturn:
    _print_as_json(ctx, error, message)
    with _ignore_broken_pipe():
        click.echo(f"{click.style('Error:', fg='red', bold=True)} {message}", err=True)
    sys.exit(code)
