"""What to tell the host of a launch that has ended with too few nodes."""

import clusterhost_sdk as sdk
from clusterhost_sdk import Code

from .doubts import MAY_COME
from .driver import Driver
from .inventory import Listing
from .launches import Attempt


def shortfall_of(attempt: Attempt, listing: Listing, driver: Driver) -> sdk.Failure:
    launch, error, name = attempt.launch, attempt.error, driver.name
    made = listing.made_by(launch.token)
    if error:
        known = error if isinstance(error, sdk.Error) else None
        failure = (known or driver.failure(f"a thread of {name}'s", error)).failure
    elif launch.is_refused:
        failure = sdk.Failure(
            Code.capacity,
            "the coordinator has no free host",
            "take another cluster down, or start the coordinator with more hosts",
        )
    else:
        message = f"{name} made {len(made)} of {launch.count} nodes, and gave no reason"
        failure = sdk.Failure(Code.invalid, message)
    # The host does not ask again after `invalid`. Each further try could leave more nodes.
    if not launch.is_refused:
        message = f"{failure.message}\nwhat it was asked for may still come"
        failure = sdk.Failure(Code.invalid, message, f"{MAY_COME}\n{failure.hint}".strip())
    if unlisted := [id for id in launch.ids if id not in listing.nodes]:
        failure = sdk.Failure(
            Code.invalid,
            f"{name} made {', '.join(unlisted)}, but does not list that as the cluster's",
            "check at the provider that it is gone; if listings lag, raise "
            "provider.listing_lag_s",
        )
    elif unnamed := [id for id in listing.anonymous if id not in launch.before]:
        failure = sdk.Failure(
            Code.invalid,
            f"{name} may have made {', '.join(unnamed)}, but neither returned nor tagged it",
            "remove it at the provider if it is yours; node_tags must give back the tags",
        )
    return failure
