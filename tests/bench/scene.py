"""A fleet and a user, with the means to time commands and to print the results."""
import shutil
import statistics
import subprocess
import time

from beds import tool_bin
from beds.fleet import Fleet
from beds.user import BINARY, User


def spread(values, unit=""):
    middle, least, most = (f"{float(f'{pick(values):.3g}'):g}"
                           for pick in (statistics.median, min, max))
    return f"{middle}{unit} ({least}-{most})" if len(values) > 1 else middle + unit


class Scene:
    def __init__(self, directory, runs):
        self.dir, self.runs = directory, runs
        self.user = User(directory / "user")
        self.fleet = Fleet(directory / "fleet")
        self.user.env.update(RAY_USAGE_STATS_ENABLED="0", RAY_TMPDIR=str(directory / "ray"))
        (directory / "ray").mkdir()
        self.place = ""

    def hosts(self, count):
        self.fleet.add_many(count - len(self.fleet.hosts))
        return self.fleet.hosts[:count]

    def output(self, *argv):
        done = subprocess.run([*self.user.prefix, *map(str, argv)], env=self.user.env, text=True,
                              cwd=self.user.cwd, stdin=subprocess.DEVNULL, capture_output=True)
        assert done.returncode == 0, f"{argv}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
        return done.stdout + done.stderr

    def timed(self, *argv):
        began = time.monotonic()
        self.output(*argv)
        return time.monotonic() - began

    def ours(self, *arguments):
        return self.timed(BINARY, *arguments)

    def ray(self, *arguments):
        return self.timed(tool_bin("ray") / "ray", *arguments)

    def forget_rays_state(self):
        shutil.rmtree(self.dir / "ray")
        (self.dir / "ray").mkdir()

    def compare(self, work, ours, theirs, target, runs=None):
        """Runs the two in turns. The ratio is their time over ours, for each pair of runs."""
        pairs = [(ours(), theirs()) for _ in range(runs or self.runs)]
        ratios = [their / our for our, their in pairs]
        self.row(work, spread([p[0] for p in pairs], " s"), spread([p[1] for p in pairs], " s"),
                 spread(ratios, "x"), f"{target:.3g}x", statistics.median(ratios) >= target)

    def limit(self, work, values, unit, most):
        self.row(work, spread(values, unit), "", "", f"under {most}{unit}",
                 statistics.median(values) < most)

    def note(self, work, values, unit):
        print(f"| {work}{self.place} | | {spread(values, unit)} | | | |", flush=True)

    def row(self, work, *cells):
        *figures, met = cells
        print("|", " | ".join([work + self.place, *figures, "yes" if met else "**no**"]), "|",
              flush=True)
