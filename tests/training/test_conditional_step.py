import pytest
from helpers import StepRunner, assert_same_updates, make_vectors


@pytest.mark.slow
def test_two_replicas_match_one_replica(strategy):
    """The labels of both batches are sharded, and the penalty pairs them across the replicas."""
    settings = {"conditional": True, "objective": "wgan"}
    settings |= {
        "sampler": "sghmc",
        "precondition": False,
        "learning_rate": 1e-4,
        "depth": 1,
        "discriminator_depth": 1,
    }
    single = StepRunner(make_vectors(), **settings)
    mirrored = StepRunner(make_vectors(), strategy, **settings)
    initial_values = single.get_values("")
    assert mirrored.run_steps(2) == pytest.approx(single.run_steps(2), rel=1e-2, abs=1e-5)
    assert_same_updates(single, mirrored, initial_values)
