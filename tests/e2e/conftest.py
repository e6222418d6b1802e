import os

# These need a build of a release, which scripts/carry-over makes.
collect_ignore = [] if os.environ.get("CLUSTERHOST_TEST_RELEASED_BUILD") else ["test_carry_over.py"]
