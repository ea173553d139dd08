"""The public interface as plain data, so that today's can be compared with each release's.

    python -m tests.releases.interface PART

stores one part for the installed version: `core` and `airflow` from the main environment, and `tfx`
from TFX's.
"""

import inspect
import json
import os
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import UnionType
from typing import get_args

_BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def signature(function):
    """Each parameter's kind and default, in order. A required parameter's default is None."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def _ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("dpops")


def _attributes(kind):
    """The public fields, properties and methods that dpops gives a class."""
    ours = [base for base in kind.__mro__ if _ours(base)]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    names |= set(getattr(kind, "model_fields", ()))
    found = {name: getattr(kind, name, None) for name in names if not name.startswith("_")}
    return {
        name: {"signature": signature(value)} if inspect.isroutine(value) and _ours(value) else {}
        for name, value in sorted(found.items())
        if not name.startswith("model_")
    }


def described(thing):
    if not inspect.isclass(thing):
        return {"signature": signature(thing)}
    bases = {base.__name__: {} for base in thing.__mro__ if issubclass(base, BaseException)}
    built = {"signature": signature(thing.__init__)} if _ours(thing.__init__) else {}
    return {**built, "bases": bases, "attributes": _attributes(thing)}


def exported(module):
    module = import_module(module)
    return {name: described(getattr(module, name)) for name in module.__all__}


def returned_by(function):
    """The attributes of a result, which callers read and never construct."""
    kind = inspect.signature(function, eval_str=True).return_annotation
    return _attributes(kind), kind


def command_line(command):
    """Each command's arguments, by position, and its options, by every spelling."""
    if subcommands := getattr(command, "commands", None):
        return {name: command_line(one) for name, one in subcommands.items()}
    options, arguments = {}, []
    for one in command.params:
        default = None if one.required else str(one.default)
        if one.param_type_name == "argument":
            arguments.append([str(one.nargs), "POSITIONAL_ONLY", default])
        else:
            takes = 0 if one.is_flag else one.nargs
            options |= {name: [takes, one.multiple, default] for name in one.opts}
    required = sorted(name for name, (*_, default) in options.items() if default is None)
    return {"signature": arguments, "options": options, "required": required}


def project_file(section):
    """Each key's default, and the keys of each table."""
    keys = {}
    for name, field in section.model_fields.items():
        optional = isinstance(field.annotation, UnionType)
        kinds = get_args(field.annotation) if optional else [field.annotation]
        if table := next((kind for kind in kinds if hasattr(kind, "model_fields")), None):
            keys[name] = project_file(table)
        else:
            keys[name] = None if field.is_required() else repr(field.default)
    return keys


def core():
    import typer

    import dpops
    from dpops.cli import app
    from dpops.project.settings import Settings

    fitted, trained = returned_by(dpops.fit)
    calls = [dpops.run_cycle, dpops.run_audit, dpops.Ledger.status, dpops.Ledger.verify]
    results = {f.__name__: returned_by(f)[0] for f in (*calls, trained.measure, trained.gate)}
    return {
        "dpops": exported("dpops"),
        "results": {"fit": fitted, **results},
        "commands": command_line(typer.main.get_command(app)),
        "project file": project_file(Settings),
    }


def stored_paths(*paths):
    """Classes that another program finds again by the path that it stored."""
    found = {}
    for path in paths:
        module, _, name = path.rpartition(".")
        found[path] = getattr(import_module(module), name)
    return {path: inspect.isclass(kind) for path, kind in found.items()}


def airflow():
    trigger = import_module("dpops.airflow.sensor").BudgetTrigger
    links = (f"dpops.airflow.links.{n}Link" for n in ("Approval", "Deployments", "Pages"))
    others = "dpops.airflow.hook.DpopsHook", "dpops.airflow.plugin._TaskLink"
    return {
        "dpops.airflow": exported("dpops.airflow"),
        "trigger": {
            "signature": signature(trigger.__init__),
            "path": trigger("dpops.toml", None, 60).serialize()[0],
        },
        "stored paths": stored_paths(*links, *others),
    }


def tfx():
    os.environ["TF_USE_LEGACY_KERAS"] = "1"  # TensorFlow Privacy cannot be imported without it.
    executors = ("Uncached", "Charge", "Train", "Measure", "Gate", "Push")
    artifacts = import_module("dpops_tfx.artifacts")
    return {
        "dpops_tfx": exported("dpops_tfx"),
        "tf_privacy": exported("dpops.integrations.tf_privacy"),
        "stored paths": stored_paths(*(f"dpops_tfx.executors.{name}" for name in executors)),
        "artifact types": {n: getattr(artifacts, n).TYPE_NAME for n in ("Charge", "Audit")},
    }


PARTS = {"core": core, "airflow": airflow, "tfx": tfx}


def breaks(now, then, where=""):
    """The ways in which a program written against `then` could fail against `now`."""
    if where.endswith("/signature"):
        yield from _signature_breaks(now, then, where)
    elif where.endswith("/required"):
        yield from (f"{where}: {name} is now required" for name in now if name not in then)
    elif isinstance(then, dict):
        for key, value in then.items():
            if key in now:
                yield from breaks(now[key], value, f"{where}/{key}")
            else:
                yield f"{where}/{key} is gone"
    elif now != then and not _gained_a_default(now, then, where):
        yield f"{where} was {then}, and is {now}"


def _gained_a_default(now, then, where):
    """Whether a key or an option that was required, which None stands for, is now optional."""
    if "/options/" in where:
        return then == [*now[:2], None]
    return then is None and "/project file/" in where


def _signature_breaks(now, then, where):
    # A parameter that was required may gain a default.
    now = [[*new[:2], None] if [*new[:2], None] in then else new for new in now]
    by_position = [parameter for parameter in then if parameter[1] in _BY_POSITION]
    if now[: len(by_position)] != by_position or any(old not in now for old in then):
        yield f"{where} was {then}, and is {now}"
    for name, kind, default in (new for new in now if new not in then):
        if default is None and not kind.startswith("VAR_"):
            yield f"{where}: {name} is new and required"


def broken(part):
    """Every break of any release's interface."""
    now = json.loads(json.dumps(PARTS[part]()))
    files = sorted(Path(__file__).parent.glob(f"*/interface-{part}.json"))
    assert files
    return [text for f in files for text in breaks(now, json.loads(f.read_text()), f.parent.name)]


if __name__ == "__main__":
    part = sys.argv.pop()
    text = json.dumps(PARTS[part]())
    with (Path(__file__).with_name(version("dpops")) / f"interface-{part}.json").open("x") as file:
        print(text, file=file)
