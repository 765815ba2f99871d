import pytest
from helpers import make_vectors

import probgan_tf
from probgan_tf import EarlyStopping

pytestmark = pytest.mark.slow


@pytest.mark.usefixtures("eager_training")
def test_early_stopping_keeps_its_best_score_after_resume(train_one_layer_run):
    """The score is constant at this learning rate, so only the evaluation at step 2 improves it."""
    settings = {"eval_every": 2, "eval_num": 20, "learning_rate": 1e-12, "steps": 20}
    train_one_layer_run(make_vectors(), callbacks=[lambda progress: progress.step == 4], **settings)
    assert train_one_layer_run(make_vectors(), callbacks=[EarlyStopping(2)], **settings).step == 6
    assert probgan_tf.load("run/best").step == 2
