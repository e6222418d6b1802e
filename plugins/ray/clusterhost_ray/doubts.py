"""Why a listing may not be the whole truth about the cluster."""

from dataclasses import dataclass
from typing import Iterator, List

from clusterhost_sdk import Level, Tag

from .inventory import Inventory, Listing
from .launches import Launch, clock
from .notices import Notices

MAY_COME = "look at `status` again later; if nodes are listed late, raise provider.listing_lag_s"


@dataclass
class Doubt:
    message: str
    hint: str = ""
    level: Level = Level.warning
    fails_down: bool = False  # A node of the cluster's may be running, or may yet come.


def doubts_of(
    listing: Listing, inventory: Inventory, overdue: List[Launch], notices: Notices
) -> Iterator[Doubt]:
    name, sightings = inventory.driver.name, inventory.sightings
    seen = sightings.ids()
    if nameless := [id for id in listing.anonymous if id not in seen]:
        # Strangers' nodes alone are no reason to keep a cluster in the user's list.
        yield Doubt("nothing tells whose these nodes are, so they are left alone: "
                    + ", ".join(nameless[:20]),
                    level=Level.warning if listing.nodes else Level.info)
    if untagged := [id for id in listing.anonymous if id in seen]:
        yield Doubt(f"these nodes were the cluster's, but {name} lists them without its tags, so "
                    f"they are left alone: {', '.join(untagged[:20])}",
                    f"remove them at the provider; if they are no longer yours, delete "
                    f"{sightings.path}", fails_down=True)
    if seen and not listing.ids:
        # A colleague's `down` is the likelier cause, unless they went while this command ran.
        yield Doubt(f"{name} lists nothing, but this computer did not remove "
                    f"{', '.join(seen[:20])} from the cluster {inventory.name}",
                    "unless somebody else did, its listing may have failed, or a launch may have "
                    "outlived its head; look at `status` again in a few minutes",
                    fails_down=not sightings.own.isdisjoint(seen))
    elif not listing.nodes and (lost := inventory.lost_heads.ids()):
        yield Doubt(f"an earlier head of the cluster {inventory.name}, {lost[-1]}, has gone, and "
                    "this computer did not remove it",
                    "if it was lost during a launch, workers may still come; look at `status` "
                    "again in a few minutes")
    for launch in overdue:
        yield Doubt(f"{launch.missing()} of {launch.count} nodes of type "
                    f"{launch.tags.get(Tag.node_type)} that {name} was asked for before "
                    f"{clock(launch.until)} may still come to the cluster {inventory.name}",
                    f"{MAY_COME}\nif the provider has no such order, delete "
                    f"{inventory.ledger.path(launch.token)}", fails_down=True)
    for notice in notices.of_others():
        message = (f"{notice.missing()} of {notice.count} workers that the autoscaler or a "
                   f"colleague asked {name} for at {clock(notice.began)} may still come to the "
                   f"cluster {inventory.name}")
        if notice.head in listing.nodes:
            yield Doubt(message, level=Level.info)
        else:
            yield Doubt(message,
                        f"they are expected until {clock(notices.until(notice))}, and `status` "
                        f"shows them when they come\nif the provider has no such order, delete "
                        f"{notices.path}", fails_down=True)
