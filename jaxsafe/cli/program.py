"""What the `jaxsafe` and `textenv` programs do around every command."""

import inspect
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import is_dataclass
from typing import Annotated, Any, NamedTuple, get_args

import typer

from jaxsafe.cli.caching import enable_cache
from jaxsafe.cli.options import Device, Hosts, Imports
from jaxsafe.cli.platforms import use_cpu_alone
from jaxsafe.core.errors import InputError, NoPlanFound, TrainingDiverged
from jaxsafe.storage.files import stdout_to_stderr, to_json

_Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]


class Output(NamedTuple):
    """What a command returns, which gives it the option `--json`."""

    data: Any
    #: Text for people, or what prints it.
    show: str | Callable[[], None]
    #: A note for standard error, or what stores the results, once shown, and returns that note.
    note: str | Callable[[], str] = ""
    status: int = 0

    def emit(self, as_json: bool) -> None:
        if as_json or isinstance(self.show, str):
            print(to_json(self.data) if as_json else self.show)
        else:
            self.show()
        if note := self.note if isinstance(self.note, str) else self.note():
            print(note, file=sys.stderr)
        if self.status:
            raise typer.Exit(self.status)


def new_app(about: str) -> typer.Typer:
    return typer.Typer(
        help=about,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def add_command(
    app: typer.Typer,
    function: Callable[..., Any],
    name: str | None = None,
    *,
    device: bool = False,
    hosts: bool = False,
    imports: bool = False,
) -> None:
    """An argument that is annotated with a dataclass stands for a group of options, its fields.

    Args:
        device: Add `--device`. Without it, the command opens no accelerator.
        hosts: Add the options for several hosts.
        imports: Add `--import`. A command with neither this nor `device` never loads JAX.
    """
    signature = inspect.signature(function)
    annotations = {x.name: x.annotation for x in signature.parameters.values()}
    groups: dict[str, Any] = {
        name: kind for name, kind in annotations.items() if is_dataclass(kind)
    }
    groups |= {"hosts": Hosts} if hosts else {}
    returned = signature.return_annotation
    shared: list[tuple[str, Any, Any]] = [("device", Device, None)] * device + [
        ("imports", Imports, None)
    ] * imports
    shared += [("as_json", _Json, False)] * (Output in (returned, *get_args(returned)))

    def command(context: typer.Context, **given: Any) -> None:
        for name, kind in groups.items():
            given[name] = kind(**{x.name: given.pop(x.name) for x in _parameters(kind)})
        as_json, modules = given.pop("as_json", False), [*(context.obj or ())]
        modules += given.pop("imports", None) or ()
        with ExitStack() as stack:
            if (kind := given.pop("device", None)) == "cpu" or not device:
                use_cpu_alone()
            if as_json:  # The user's code may print, or start a program that does.
                stack.enter_context(stdout_to_stderr())
            if device or imports:
                start_jax(stack, kind, given.pop("hosts", None), modules)
            output = function(**given)
        if output is not None:
            output.emit(as_json)

    only_keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter("context", only_keyword, annotation=typer.Context)]
    for parameter in signature.parameters.values():
        parameters += (
            _parameters(groups[parameter.name]) if parameter.name in groups else [parameter]
        )
    parameters += _parameters(Hosts) if hosts else []
    parameters += [
        inspect.Parameter(n, only_keyword, default=x, annotation=a) for n, a, x in shared
    ]
    parameters = [parameter.replace(kind=only_keyword) for parameter in parameters]
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {x.name: x.annotation for x in parameters}
    app.command(name or function.__name__, help=inspect.getdoc(function))(command)


def _parameters(group: Any) -> Iterable[inspect.Parameter]:
    return inspect.signature(group).parameters.values()


def start_jax(
    stack: ExitStack, device: str | None, hosts: Hosts | None, modules: list[str]
) -> None:
    """The order matters: importing gymnax starts JAX's backend, which must wait for all hosts."""
    enable_cache()
    import jax

    from jaxsafe.core.runtime.devices import find_device
    from jaxsafe.evaluation.user_code import errors_as_messages, load_module, temporary_imports

    if hosts is not None:
        from jaxsafe.training.hosts import connected

        stack.enter_context(connected(hosts.coordinator, hosts.processes, hosts.process_id))
    stack.enter_context(jax.default_device(find_device(device)))
    stack.enter_context(temporary_imports())
    stack.enter_context(errors_as_messages())
    for name in modules:
        load_module(name, "--import")


def run(app: typer.Typer, name: str, args: list[str] | None, *failures: type[Exception]) -> None:
    """A user's mistake exits with status 2, and a job that fails with 1."""
    expected: tuple[type[Exception], ...] = InputError, NoPlanFound, TrainingDiverged, *failures
    try:
        app(args, prog_name=name)
    except expected as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
