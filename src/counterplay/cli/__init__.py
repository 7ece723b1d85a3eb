"""The command line. Commands import their dependencies when they run, so that help is fast."""

import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from counterplay.cli.process_setup import configure_process, discard_stdout
from counterplay.utils.errors import InputError, PlayerError

# The command NAME is the function `run_NAME` in the module `NAME`.
COMMANDS = {
    "fit": "A model of each player in a log, its traits, and the best response.",
    "predict": "A row per move of a log: its probabilities, and the likeliest state.",
    "respond": "The best response to a model, and its value.",
    "compare": "Whether two strategies behave alike, and where they differ.",
    "play": "Play one match.",
    "probe": "Experiments on a live player, then its model.",
    "tournament": "A round robin, or some players against a pool.",
    "train": "An adaptive agent prepared for a population.",
    "summarize": "Cooperation or mean action by treatment, supergame and round.",
    "shares": "The share of a population that follows each strategy.",
    "reproduce": "Rerun the experiments of both papers.",
}

_EXIT_FAILURE = 1
_EXIT_INVALID_INPUT = 2
# 128 plus the number of the signal, as a POSIX shell reports it.
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141

app = App(
    name="counterplay",
    help="Learn how the other player in a repeated game behaves, and play the best response.",
    default_parameter=Parameter(negative=()),
    help_format="plaintext",  # importing a Markdown renderer would dominate the time of --help
    result_action="return_none",
    exit_on_error=False,
    suppress_keyboard_interrupt=False,
)
for index, (name, summary) in enumerate(COMMANDS.items()):
    app.command(f"{__name__}.{name}:run_{name}", name=name, help=summary, sort_key=index)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command.

    Args:
        arguments: The command and its options. If None, they are taken from `sys.argv`, and
            process-wide settings are applied.

    Returns:
        The exit status: 0 on success, 2 for invalid input, 1 if a player or the system failed,
        130 after Ctrl-C, and 141 if standard output was closed.
    """
    if arguments is None:
        configure_process()
    try:
        app(arguments)
        sys.stdout.flush()
    except CycloptsError:  # Cyclopts has printed the message
        return _EXIT_INVALID_INPUT
    except (InputError, PlayerError) as error:
        from counterplay.cli.terminal import print_warning

        print_warning(f"Error: {error}")
        return _EXIT_INVALID_INPUT if isinstance(error, InputError) else _EXIT_FAILURE
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has exited
        discard_stdout()
        return _EXIT_BROKEN_PIPE
    except OSError as error:  # for example, standard output is a file on a full disk
        discard_stdout()
        print(f"Error: {error}", file=sys.stderr)
        return _EXIT_FAILURE
    return 0
