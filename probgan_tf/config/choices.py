"""The closed sets of names. Each package keys its registry by one of these enums.

The values are stored in checkpoints, so they never change.
"""

import enum

CUSTOM = "custom"  # the value of a setting whose object is given in `Parts`
ALL_LABELS = -1
NO_COLUMN_TYPES = "none"  # the `column_types` that reads rows as plain vectors
DATASETS = (
    "synthetic",
    "cifar10",
    "cifar100",
    "stl10",
    "imagenet32",
    "mnist",
    "fashion_mnist",
    "svhn",
)


class DataKind(enum.StrEnum):
    IMAGES = "images"
    VECTORS = "vectors"
    TABLE = "tables"


class ColumnType(enum.StrEnum):
    CONTINUOUS = "continuous"
    SKEWED = "skewed"
    INTEGER = "integer"
    SPIKED = "spiked"
    CATEGORY = "category"
    BOOLEAN = "boolean"
    DATE = "date"
    IDENTIFIER = "identifier"
    TEXT = "text"
    DERIVED = "derived"


class Task(enum.Enum):
    GENERATIVE = enum.auto()
    SEMI_SUPERVISED = enum.auto()
    SUPERVISED = enum.auto()  # the `labels_only` baseline

    @property
    def has_labels(self) -> bool:
        return self is not Task.GENERATIVE

    @property
    def has_generators(self) -> bool:
        return self is not Task.SUPERVISED


class ArchitectureName(enum.Enum):
    MLP = enum.auto()
    AUTOREGRESSIVE = enum.auto()
    DCGAN = enum.auto()
    RESIDUAL = enum.auto()
    RESIDUAL_CLASSIFIER = enum.auto()
    CUSTOM = enum.auto()


class ImageArchitecture(enum.StrEnum):
    RESIDUAL = "residual"
    DCGAN = "dcgan"


class MethodName(enum.StrEnum):
    GAN = "gan"
    MGAN = "mgan"
    BGAN = "bgan"
    PROBGAN_GMA = "probgan_gma"
    PROBGAN_PSA = "probgan_psa"


class ObjectiveName(enum.StrEnum):
    MINIMAX = "mm"
    NON_SATURATING = "ns"
    WASSERSTEIN = "wgan"
    LEAST_SQUARES = "lsgan"


class SamplerName(enum.StrEnum):
    ADAM = "adam"
    SGHMC = "sghmc"


class DistributionName(enum.StrEnum):
    NORMAL = "normal"
    UNIFORM = "uniform"
    LAPLACE = "laplace"


class PsaHistory(enum.StrEnum):
    HEADS = "heads"
    RESERVOIR = "reservoir"


class FeatureExtractorName(enum.StrEnum):
    INCEPTION = "inception"
    INCEPTION_TORCHVISION = "inception_torchvision"
    DINOV2 = "dinov2"
    RESNET18 = "resnet18"


class PosteriorSelection(enum.StrEnum):
    LATEST = "latest"
    ALL = "all"


class ExportedModel(enum.StrEnum):
    SAMPLER = "sampler"
    CLASSIFIER = "classifier"


def is_builtin_dataset(dataset: str) -> bool:
    """Returns whether `dataset` is a dataset's name, and not a path."""
    return dataset in DATASETS or dataset.startswith("tfds:")
