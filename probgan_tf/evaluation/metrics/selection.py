"""The score that selects the best checkpoint, and that early stopping monitors."""


def compute_selection_score(frechet_distance: float, inception_score: float | None) -> float:
    """Returns ProbGAN's IS - 0.1 FID, or without an Inception score the negated distance."""
    if inception_score is None:
        return -frechet_distance
    return inception_score - 0.1 * frechet_distance
