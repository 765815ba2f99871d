"""Names the scalars of an evaluation during training. It imports no TensorFlow."""


def get_evaluation_tag(extractor_name: str | None) -> str:
    """Returns the prefix of the scalars' names. Vectors have no feature extractor."""
    return f"evaluation_{extractor_name}" if extractor_name else "evaluation"
