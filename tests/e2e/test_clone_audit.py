"""sbxctl audit-clones on clones from the pool and from chains of saves."""

import pytest
from host import HOST_IS_EMULATED, sbxctl, sbxctl_json

MARKS, POOLED = "it has the mark of each ancestor", "it ran before it was asked for"


def audit(*options):
    answer = sbxctl_json("audit-clones", *options, timeout=1800)
    assert (answer.get("problems"), answer["rc"]) == ([], 0), answer
    return {row["item"]: row for row in answer["items"]}


@pytest.mark.slow
def test_clones_of_three_generations_share_nothing():
    items = audit("--count", 3, "--generations", 3)
    assert (items[MARKS]["forked"], items[MARKS]["forked_without"]) == (3, 3)
    assert (items["random.random"]["forked"], items["random.random"]["forked_without"]) == (3, 1)
    assert POOLED not in items


def test_a_chain_has_at_least_one_generation():
    refused = sbxctl("audit-clones", "--generations", 0)
    assert refused.returncode == 125 and "--generations 0: write a number" in refused.stderr


@pytest.mark.slow
@pytest.mark.skipif(HOST_IS_EMULATED, reason="such a host runs its tests without the pool")
def test_members_of_the_pool_share_nothing():
    items = audit("--count", 2, "--pool", "--generations", 2)
    assert (items[POOLED]["restored"], items[POOLED]["forked"], items[MARKS]["forked"]) == (2, 2, 2)
    assert not any(each["name"].startswith("audit-") for each in sbxctl_json("snapshot", "list"))
