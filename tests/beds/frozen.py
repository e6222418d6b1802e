"""Reads the samples in tests/frozen, whose README describes their form."""
import enum
import inspect
import os
import sqlite3
import time

import yaml

from beds.user import SOURCE

FROZEN = SOURCE / "tests/frozen"


def load(sample):
    return yaml.safe_load((FROZEN / f"{sample}.yaml").read_text())


def restore(sample, directory, host=None, **blanks):
    now = int(time.time())
    blanks.update(NOW=now, NOW_IN_HEX=f"{now:x}", LATER=now + 3600)
    if host:
        blanks["BOOT"] = host.run("cat /proc/sys/kernel/random/boot_id").strip()
        blanks["MACHINE"] = host.run('echo "$HOSTNAME-$(cat /etc/machine-id)-22"').strip()

    def fill(text):
        for blank, value in blanks.items():
            text = text.replace(f"@{blank}@", str(value))
        return text

    def put(path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".sqlite":
            sqlite3.connect(path).executescript(fill(content)).close()
        elif isinstance(content, str):
            path.write_text(fill(content))
        elif "=link" in content:
            path.symlink_to(fill(content["=link"]))
        elif "=text" in content:
            put(path, content["=text"])
            os.utime(path, ns=(content["=modified_ns"],) * 2)
        else:
            for name, entry in content.items():
                put(path / fill(name), entry)

    put(directory, load(sample))


def holds(now, then):
    """Whether JSON `now` has all of `then`. An object may have gained fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        return all(key in now and holds(now[key], then[key]) for key in then)
    if isinstance(then, list) and isinstance(now, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def signatures(module, names):
    """A list of parameters for each function and constructor, and a text for each other name."""
    def describe(thing):
        if isinstance(thing, enum.Enum):
            return thing.value
        if inspect.isfunction(thing) or inspect.ismethod(thing):
            marks = ["abstract"] if getattr(thing, "__isabstractmethod__", False) else []
            return marks + [str(parameter.replace(annotation=parameter.empty))
                            for parameter in inspect.signature(thing).parameters.values()]
        return thing if isinstance(thing, str) else "present"

    found = {}
    for name in names:
        thing = getattr(module, name)
        found[name] = describe(thing)
        if not inspect.isclass(thing) or not thing.__module__.startswith("clusterhost_sdk"):
            continue
        found[name] = "class of " + thing.__bases__[0].__name__
        if issubclass(thing, enum.Enum):
            members = thing.__members__
        else:
            fields = getattr(thing, "__dataclass_fields__", ())  # The constructor has these.
            members = [member for member in vars(thing) if member not in fields
                       and (member == "__init__" or not member.startswith("_"))]
        found.update({f"{name}.{member}": describe(getattr(thing, member)) for member in members})
    return found
