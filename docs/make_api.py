"""Write docs/api.md from the docstrings."""

import inspect
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
MODULES = ["", ".associative", ".augment", ".datasets", ".experiments", ".plot"]


def public_objects():
    """Each class and function, under the shortest name that reaches it."""
    seen = set()
    for suffix in MODULES:
        module = import_module(f"fastnn{suffix}")
        for name in module.__all__:
            found = getattr(module, name)
            if found not in seen:
                seen.add(found)
                yield f"{module.__name__}.{name}", found


def own_methods(cls):
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith(("_", "set_")) and method.__module__.startswith("fastnn"):
            yield name, method


def entry(name, found):
    """The call without annotations, and the docstring."""
    parameters = (
        []
        if found.__name__.endswith(("Error", "Warning"))
        else inspect.signature(found).parameters.values()
    )
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    summary, _, details = (inspect.getdoc(found) or "").partition("\n\n")
    text = f"`{name}{inspect.Signature(bare)}`\n\n{summary}\n"
    return f"{text}\n```text\n{details}\n```\n" if details else text


def page():
    objects = dict(public_objects())
    parts = [
        "# API reference\n\n`make docs` generates this page from the docstrings.\n",
        ", ".join(f"[{name[7:]}](#{name.replace('.', '').lower()})" for name in objects) + "\n",
    ]
    for name, found in objects.items():
        parts += [f"## {name}\n", entry(found.__name__, found)]
        if inspect.isclass(found):
            parts += [entry(f".{method}", function) for method, function in own_methods(found)]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
