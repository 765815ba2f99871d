"""Every setting, with its default, its help text and its valid range.

The names are flags, and are stored in checkpoints, so they never change. `components` maps each
to the standard term that the code uses.
"""

import dataclasses
import math
from typing import Any

from probgan_tf.config.choices import (
    ALL_LABELS,
    CUSTOM,
    DATASETS,
    DistributionName,
    FeatureExtractorName,
    ImageArchitecture,
    MethodName,
    ObjectiveName,
    PsaHistory,
    SamplerName,
    Task,
)
from probgan_tf.config.column_types import parse_column_types
from probgan_tf.config.parsing import SettingSpec, parse_value
from probgan_tf.errors import ConfigError, format_unknown_name

STANDARD_SAMPLE_COUNT = 50_000  # the sample count of published FID and IS values
MAX_SEED = 2**31 - 1
MIN_IMAGE_SIZE = 4
MAX_IMAGE_SIZE = 128
PATH_SETTINGS = ("workdir", "dataset", "data_dir", "feature_weights", "init_from")
MINIBATCH_GROUP_SIZE = 4  # examples in a group of the minibatch standard deviation, at most
_MAX_MEMBER_COUNT = 1000
_MAX_SIZE = 1_000_000


def _define_setting(default: Any, help_text: str, **constraints: Any) -> Any:
    spec = SettingSpec(help_text, **constraints)
    return dataclasses.field(default=default, metadata={"spec": spec})


def _define_dcgan_setting(default: Any, help_text: str, **constraints: Any) -> Any:
    return _define_setting(default, f"DCGAN: {help_text}", is_dcgan_only=True, **constraints)


@dataclasses.dataclass(frozen=True)
class Config:
    """One run's settings. `defaults.DEFAULTS` adjusts these defaults to the run.

    A stored run that lacks a setting takes its value from `storage.migrations`, so any default
    here may change.

    Raises:
        ConfigError: If a value has the wrong type or range, or two values are inconsistent.
    """

    # Data. A resumed run compares the data's content, so its path may change.
    dataset: str = _define_setting(
        "synthetic",
        f"{', '.join(DATASETS)}, tfds:NAME, an image directory or .zip, a .npy or an .npz, or a "
        "table as .csv, .tsv or .parquet.",
        mutable_on_resume=True,
        is_common=True,
    )
    data_dir: str = _define_setting(
        "", "TensorFlow Datasets directory. Empty: its default.", mutable_on_resume=True
    )
    data_seed: int = _define_setting(0, "Seed of the synthetic dataset.", maximum=MAX_SEED)
    detect_splits: bool = _define_setting(
        True, "Read an image directory's `train` and `test` subdirectories as splits, not classes."
    )
    column_types: str = _define_setting(
        "auto",
        "Tables and arrays: overrides of the detected types, such as zip=category,notes=text. "
        "none: read the rows as unbounded continuous vectors.",
    )
    image_size: int = _define_setting(
        0,
        "Height and width that images are cropped and resized to. 0: their native size if they "
        "are all the same square of at most 64 px, else 28, 32, 48 or 64.",
        maximum=MAX_IMAGE_SIZE,
        is_common=True,
    )
    flip: bool = _define_setting(
        False, "Flip half of the real images horizontally.", is_common=True
    )
    distort_epochs: int = _define_setting(
        0,
        "Epochs over which the augmentation (translation, cutout, brightness and contrast) of "
        "real and generated images ramps up. 0: no augmentation.",
    )
    strong_distortion: bool = _define_setting(
        False, "The augmentation also changes scale, gamma, hue and saturation."
    )

    # Method
    method: str = _define_setting(
        "probgan_psa", "Training method.", choices=tuple(MethodName), is_common=True
    )
    objective: str = _define_setting(
        "ns", "GAN objective.", choices=tuple(ObjectiveName), special_values={CUSTOM: CUSTOM}
    )
    num_generators: int = _define_setting(
        10, "Generators in the ensemble.", minimum=1, maximum=_MAX_MEMBER_COUNT
    )
    num_discriminators: int = _define_setting(
        4, "Discriminators in the ensemble.", minimum=1, maximum=_MAX_MEMBER_COUNT
    )
    gradient_penalty: float = _define_setting(10.0, "wgan: weight of the gradient penalty.")
    r1_weight: float = _define_setting(
        0.0, "Weight of the R1 penalty on the discriminators' gradient at real examples."
    )
    likelihood_weight: float = _define_setting(
        0.0, "Tables: weight of the real rows' log likelihood in the generators' objective."
    )
    kernel_precision: float = _define_setting(
        0.0,
        "Tables: precision of the normal prior on the generators' kernels in that likelihood. "
        "Higher values memorise less.",
    )
    classifier_weight: float = _define_setting(
        0.01, "mgan: weight of the source classifier in the generators' objective."
    )
    gma_stddev: float = _define_setting(
        0.02, "probgan_gma: standard deviation of each mixture component.", minimum=1e-6
    )
    gma_lag: int = _define_setting(
        100, "probgan_gma: steps between updates of the mixture's centres.", minimum=2
    )
    psa_history: str = _define_setting(
        "heads",
        "probgan_psa: store a running mean of the heads, or a reservoir sample of complete "
        "discriminators.",
        choices=tuple(PsaHistory),
    )
    psa_weight: float = _define_setting(1.0, "probgan_psa: weight of the history's objective.")
    psa_every: int = _define_setting(
        10, "probgan_psa: steps between additions to the history.", minimum=1
    )
    psa_size: int = _define_setting(
        8,
        "probgan_psa: discriminator ensembles in the reservoir.",
        minimum=1,
        maximum=_MAX_MEMBER_COUNT,
    )

    # Priors
    latent_prior: str = _define_setting(
        "normal",
        "N(0, 1), U(-1, 1), Laplace(0, 1), or a kernel density fitted to the inverted latents "
        "of real examples.",
        choices=(*DistributionName, "reversal"),
        special_values={CUSTOM: CUSTOM},
    )
    reversal_every: int = _define_setting(
        1000, "reversal: steps between fits of that density.", minimum=1
    )
    weight_prior: str = _define_setting(
        "auto",
        "Fixed prior on generator and discriminator weights. auto: normal for bgan, else flat.",
        choices=("auto", "flat", *DistributionName),
        special_values={CUSTOM: CUSTOM},
    )
    prior_stddev: float = _define_setting(
        1.0,
        "Scale of weight_prior: the normal's standard deviation, the uniform's bound or the "
        "Laplace's b.",
        minimum=1e-6,
    )

    # Labels
    conditional: bool = _define_setting(
        False, "Condition the generators on the data's classes, so that sampling can select one."
    )
    num_labels: int = _define_setting(
        0,
        "Labels to train a classifier on, drawn evenly over the classes, or `all`. 0: no "
        "classifier.",
        minimum=ALL_LABELS,
        special_values={"all": ALL_LABELS},
        is_common=True,
    )
    label_column: str = _define_setting(
        "", "Tables: the column with the classes for num_labels. An empty cell is unlabelled."
    )
    labels_only: bool = _define_setting(
        False, "Train the discriminators on the labelled examples only, as a supervised baseline."
    )
    labelled_batch_size: int = _define_setting(
        32, "Labelled examples in one update.", minimum=2, maximum=_MAX_SIZE
    )
    label_weight: float = _define_setting(
        1.0, "Weight of the supervised term in the discriminators' objective."
    )
    consistency: float = _define_setting(
        0.0,
        "Weight of the FixMatch term, which trains augmented examples on confident pseudo-labels.",
    )
    propagation: float = _define_setting(
        0.0,
        "Weight of the label-propagation logits in those pseudo-labels.",
    )
    propagation_share: float = _define_setting(
        0.0,
        "Initial fraction of the steps, over which that weight decays linearly to zero. 0: it is "
        "constant.",
        maximum=1,
    )
    distillation: float = _define_setting(
        0.0, "Weight of the term that trains every example on label propagation's probabilities."
    )
    flip_predictions: bool = _define_setting(
        True, "With flip, average each prediction over the image and its mirror image."
    )
    calibration_share: float = _define_setting(
        0.1,
        "Fraction of the labels, up to 1,000, that is held out to calibrate the classifier. With "
        "label propagation, it is a fraction of the unlabelled examples. 0: no calibration.",
        maximum=0.5,
    )
    rotation: float = _define_setting(0.0, "Weight of the rotation-prediction term.")
    feature_matching: float = _define_setting(
        0.0, "Weight of feature matching in the generators' objective."
    )

    # Networks
    architecture: str = _define_setting(
        "dcgan",
        "Images: the networks. Giving a setting that is marked DCGAN selects dcgan.",
        choices=tuple(ImageArchitecture),
    )
    width: int = _define_setting(
        128,
        "Channels of the outermost convolutions, or the MLP's hidden units.",
        minimum=1,
        maximum=_MAX_SIZE,
        is_common=True,
    )
    depth: int = _define_setting(
        0,
        "Stride-2 convolutions, or hidden layers of the MLP. 0: as many as max_start_size "
        "implies, or one hidden layer.",
        maximum=16,
    )
    max_start_size: int = _define_setting(
        7,
        "Images: depth 0 halves them until their side is at most this, and is not 6.",
        minimum=4,
        maximum=MAX_IMAGE_SIZE,
    )
    discriminator_width: int = _define_setting(
        0, "The discriminators' width. 0: the same as width.", maximum=_MAX_SIZE
    )
    discriminator_depth: int = _define_setting(
        0, "The discriminators' depth. 0: the same as depth.", maximum=16
    )
    latent_size: int = _define_setting(
        32, "Continuous dimensions of the latent vector.", minimum=1, maximum=_MAX_SIZE
    )
    latent_bits: int = _define_setting(
        0,
        "Additional latent dimensions that are -1 or 1, so that one generator can cover "
        "disconnected modes.",
        maximum=_MAX_SIZE,
    )
    share_generators: bool = _define_setting(
        True, "Generators share every layer that does not read the latent."
    )
    share_modulation: bool = _define_setting(
        False, "Images: with share_generators, they also share the self-modulation layers."
    )
    share_discriminators: bool = _define_setting(True, "Discriminators are heads on one trunk.")
    residual_trunk: bool = _define_setting(
        False,
        "Images: use a deeper, residual discriminator, which classifies better. It follows the "
        "DCGAN's settings except pool_features, and at depth 0 downsamples to 4 px or less.",
    )
    discriminator_norm: bool = _define_dcgan_setting(True, "batch norm in the discriminator.")
    discriminator_bias: bool = _define_dcgan_setting(
        True,
        "biases in the discriminator's layers without batch norm. Without them it is "
        "invariant to the contrast of a batch.",
    )
    modulate: bool = _define_dcgan_setting(
        False,
        "self-modulation, in which the latent scales and shifts every layer's channels.",
    )
    smooth_upsampling: bool = _define_dcgan_setting(
        False, "constrain the transposed convolutions to avoid checkerboard artefacts."
    )
    pool_features: bool = _define_dcgan_setting(
        False, "the heads also receive the spatial mean of each channel in every layer."
    )
    patch_colouring: float = _define_dcgan_setting(
        0.0,
        "exponent of the data's patch second-moment matrix, which preconditions the "
        "generators' last kernel.",
        maximum=0.5,
    )
    correlate: bool = _define_setting(
        True,
        "MLP: end the generators with a fixed square root of the data's correlation matrix. "
        "Skipped above 1,024 columns.",
    )
    input_gain: float = _define_setting(
        1.0, "MLP: initialisation gain of the discriminators' first layer.", minimum=1e-6
    )
    output_gain: float = _define_setting(
        1.0, "MLP: initialisation gain of the generators' last layer.", minimum=1e-6
    )

    # Updates
    sampler: str = _define_setting(
        "adam",
        "Adam with gradient noise, or SGHMC as in ProbGAN's Algorithm 1. gan and "
        "mgan take the same update without noise.",
        choices=tuple(SamplerName),
    )
    precondition: bool = _define_setting(
        True,
        "sghmc: give each weight its own step size, so that the settings marked adaptive apply "
        "as they do to adam. Without it, learning_rate is Algorithm 1's eta.",
    )
    learning_rate: float = _define_setting(
        3e-3, "The learning rate, before any decay.", minimum=1e-12, is_common=True
    )
    generator_pace: float = _define_setting(
        1.0, "The generators' learning rate, as a multiple of learning_rate.", minimum=1e-12
    )
    weight_decay: float = _define_setting(
        0.0,
        "Adaptive: decoupled weight decay of the built-in generators' kernels, as in AdamW.",
        maximum=1,
    )
    discriminator_weight_decay: float = _define_setting(
        0.0, "Adaptive: decoupled weight decay of the built-in discriminators' kernels.", maximum=1
    )
    full_rate_inputs: int = _define_setting(
        0,
        "Adaptive: fan-in above which a kernel's learning rate is scaled by this value over its "
        "fan-in. 0: no scaling.",
    )
    decay_share: float = _define_setting(
        0.0,
        "Final fraction of the steps, over which the learning rate decays linearly to zero.",
        maximum=1,
    )
    beta1: float = _define_setting(0.0, "Decay of the first moment.", maximum=0.9999)
    beta2: float = _define_setting(0.99, "Adaptive: decay of the second moment.", maximum=0.999999)
    noise: float = _define_setting(3e-4, "adam: standard deviation of the gradient noise.")
    friction: float = _define_setting(0.0, "sghmc: alpha. 0: 1 - beta1.", maximum=1)
    temperature: float = _define_setting(
        1e-5,
        "T of the posterior exp(objective / T) x prior. It scales weight_prior, the mixture "
        "prior and sghmc's noise.",
    )
    inner_steps: int = _define_setting(
        1, "Updates of each network in one step: Algorithm 1's L.", minimum=1, maximum=32
    )
    batch_size: int = _define_setting(
        64, "Real examples in one update.", minimum=2, maximum=_MAX_SIZE, is_common=True
    )
    fakes_per_generator: int = _define_setting(
        12, "Samples from each generator in one update.", minimum=2, maximum=_MAX_SIZE
    )
    instance_noise: float = _define_setting(
        0.0, "Initial standard deviation of the decaying noise on the discriminators' inputs."
    )
    average_decay: float = _define_setting(
        0.999,
        "Decay of the exponential moving average of the generator weights, which sampling uses."
        " 0: the latest weights.",
        maximum=0.999999,
    )

    # Run
    workdir: str = _define_setting(
        "",
        "Run directory. Empty: runs/DATASET-METHOD-OBJECTIVE-SEED.",
        mutable_on_resume=True,
        is_common=True,
    )
    init_from: str = _define_setting(
        "",
        "A run whose networks this run starts from, to fine-tune them on other data.",
        mutable_on_resume=True,
    )
    steps: int = _define_setting(
        100_000, "Steps to train.", minimum=1, maximum=10**8, mutable_on_resume=True, is_common=True
    )
    seed: int = _define_setting(
        0, "Seed of the weights, latents, noise and batch order.", maximum=MAX_SEED, is_common=True
    )
    precision: str = _define_setting(
        "auto",
        "Compute dtype of the networks. auto: bfloat16 where the hardware supports it.",
        choices=("auto", "float32", "bfloat16"),
        mutable_on_resume=True,
    )
    checkpoint_every: int = _define_setting(
        1000, "Steps between checkpoints.", minimum=1, mutable_on_resume=True
    )
    keep_checkpoints: int = _define_setting(
        3, "Newest checkpoints to keep. 0: all.", mutable_on_resume=True
    )
    log_every: int = _define_setting(
        50, "Steps between logged scalars.", minimum=1, mutable_on_resume=True
    )
    sample_every: int = _define_setting(
        500, "Steps between sample previews.", minimum=1, mutable_on_resume=True
    )

    # Posterior samples
    posterior_samples: int = _define_setting(
        8,
        "Maximum number of posterior samples to store, evenly spaced after burn-in.",
        maximum=1000,
        mutable_on_resume=True,
    )
    posterior_every: int = _define_setting(
        250,
        "Minimum steps between posterior samples. The spacing doubles as the run grows.",
        minimum=1,
        mutable_on_resume=True,
    )
    burn_in: float = _define_setting(
        0.5,
        "Initial fraction of the steps so far, from which no posterior sample is stored.",
        maximum=0.99,
        mutable_on_resume=True,
    )

    # Evaluation during training
    eval_every: int = _define_setting(
        0,
        "Steps between evaluations, which select the best checkpoint. 0: none.",
        mutable_on_resume=True,
        is_common=True,
    )
    eval_num: int = _define_setting(
        10_000, "Samples, and real examples, in each evaluation.", minimum=2, mutable_on_resume=True
    )
    features: str = _define_setting(
        "inception",
        "Feature extractor for the image metrics.",
        choices=tuple(FeatureExtractorName),
        mutable_on_resume=True,
    )
    feature_weights: str = _define_setting(
        "",
        "A local copy of the feature extractor's weights. Empty: download them once.",
        mutable_on_resume=True,
    )

    def __post_init__(self) -> None:
        for name in SETTINGS:
            object.__setattr__(self, name, parse_setting(name, getattr(self, name)))
        if 0 < self.image_size < MIN_IMAGE_SIZE:
            raise ConfigError(
                f"`image_size={self.image_size}` is too small. Use {MIN_IMAGE_SIZE} or more."
            )
        parse_column_types(self.column_types)
        if self.labels_only and not self.num_labels:
            raise ConfigError("`labels_only` needs labels, but the run has none. Add `num_labels`.")
        if self.labels_only and self.eval_every:
            raise ConfigError(
                f"`eval_every={self.eval_every}` evaluates generators, but `labels_only` trains "
                "none. Omit `eval_every`."
            )

    @property
    def task(self) -> Task:
        if self.labels_only:
            return Task.SUPERVISED
        return Task.SEMI_SUPERVISED if self.num_labels else Task.GENERATIVE

    def get_batch_sizes(self) -> dict[str, int]:
        """Returns the size of each batch that is sharded over the replicas, by setting name."""
        sizes = {"batch_size": self.batch_size, "fakes_per_generator": self.fakes_per_generator}
        if self.task.has_labels:
            sizes["labelled_batch_size"] = self.labelled_batch_size
        return sizes

    @property
    def shard_multiple(self) -> int:
        """Shards of a multiple of this size keep the groups of the minibatch statistics intact."""
        if self.architecture != ImageArchitecture.RESIDUAL or self.task.has_labels:
            return 1
        return math.gcd(MINIBATCH_GROUP_SIZE, *self.get_batch_sizes().values())

    def get_immutable_settings(self) -> dict[str, Any]:
        """Returns the settings that a resumed run may not change."""
        names = (name for name, spec in SETTINGS.items() if not spec.mutable_on_resume)
        return {name: getattr(self, name) for name in names}


SETTINGS: dict[str, SettingSpec] = {
    field.name: field.metadata["spec"] for field in dataclasses.fields(Config)
}
SETTING_TYPES = {field.name: field.type for field in dataclasses.fields(Config)}


def parse_setting(name: str, value: object) -> Any:
    """Returns `value`, which may be a string, as the type of the setting `name`.

    Raises:
        ConfigError: If the setting is unknown, or the value is invalid.
    """
    if name not in SETTINGS:
        raise ConfigError(format_unknown_name("setting", name, SETTINGS))
    return parse_value(name, value, SETTING_TYPES[name], SETTINGS[name])
