"""The public `Run` class. Its methods import TensorFlow on first use."""

# Without it `inspect.signature` would evaluate names that are imported only for type checking.
from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from probgan_tf.config.choices import ExportedModel, PosteriorSelection
from probgan_tf.config.parsing import parse_choice, parse_count
from probgan_tf.config.parts import NO_PARTS, Parts
from probgan_tf.config.schema import Config, parse_setting
from probgan_tf.data.conditioning import Conditioning, find_class_index
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.loading import DataSource
from probgan_tf.data.splits import DataUse
from probgan_tf.data.stored_transforms import load_transform
from probgan_tf.data.tables.conditions import Where
from probgan_tf.errors import ConfigError, RunError
from probgan_tf.evaluation.options import DEFAULT_OPTIONS, EvaluationOptions
from probgan_tf.inference.anomaly import AnomalyDetector
from probgan_tf.inference.prediction import Predictions, read_inputs
from probgan_tf.runtime.memory import explain_out_of_memory
from probgan_tf.storage.array_groups import INFERENCE_GROUPS
from probgan_tf.storage.checkpoints import Checkpoint, find_checkpoint
from probgan_tf.storage.files import PathLike
from probgan_tf.storage.generators_file import is_generators_path, write_generators_file

if TYPE_CHECKING:
    from PIL.Image import Image

    from probgan_tf.inference.classifier import Classifier
    from probgan_tf.inference.sampling import SampleGenerator, Samples


class Run:
    """One checkpoint of a trained run. `train` and `load` return it.

    Besides the errors that it lists, each method raises `ProbGANError` if an argument is out of
    range, `parts` differ from those of training, or memory runs out.

    Args:
        path: A run directory, a checkpoint file or a generators file. It is read on first use.
        parts: The custom components that the checkpoint cannot store.
        dataset: The training data, if it is still in memory.

    Attributes:
        path: The absolute form of `path`.
    """

    def __init__(self, path: PathLike, parts: Parts = NO_PARTS, dataset: Dataset | None = None):
        self.path = Path(path).expanduser().absolute()
        self._parts, self._training_data = parts, dataset
        self._sample_generators: dict[tuple[str, int | None], SampleGenerator] = {}

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @functools.cached_property
    def checkpoint(self) -> Checkpoint:
        """The checkpoint's header, and the arrays that inference needs."""
        return find_checkpoint(self.path, INFERENCE_GROUPS)

    @property
    def config(self) -> Config:
        """The run's settings."""
        return self.checkpoint.config

    @property
    def step(self) -> int:
        """The training step at which the checkpoint was saved."""
        return self.checkpoint.step

    @property
    def class_names(self) -> tuple[str, ...]:
        """The classes that `class_name` can select. It is empty unless the run is conditional."""
        conditioning = Conditioning.from_checkpoint(self.checkpoint)
        return tuple(conditioning.classes.names.tolist()) if conditioning else ()

    @property
    def column_names(self) -> tuple[str, ...]:
        """The columns of the samples. It is empty unless the data was a table with a header."""
        return load_transform(self.checkpoint).column_names

    @explain_out_of_memory()
    def sample(
        self,
        num: int,
        *,
        seed: int = 0,
        posterior: str = "latest",
        generator: int | None = None,
        class_name: str | int | None = None,
        where: Where = (),
    ) -> Samples:
        """Draws samples round-robin from the generators.

        Args:
            num: The number of samples. A larger draw starts with the samples of a smaller one.
            seed: The seed of the latent vectors.
            posterior: "latest" for the newest generators, or "all" to add the posterior samples
                stored since burn-in.
            generator: The zero-based index of the only generator to use. None uses all of them.
            class_name: The only class to draw from a conditional run. None draws each class at
                its frequency in the training data.
            where: Conditions that every row of a table must meet. Give text such as "age>=30",
                a list of such texts, or a mapping from columns to a value or a list of values.

        Returns:
            uint8 images, vectors or a `DataFrame`, with the index of each example's generator
            and, in a conditional run, its class.

        Raises:
            ProbGANError: If the run was trained with `labels_only`, and so has no generators,
                `class_name` is not one of `class_names`, or too few rows meet `where`.
        """
        from probgan_tf.inference.filtered_sampling import SampleRequest, draw_samples

        class_cycle = self._select_classes(class_name)
        request = SampleRequest(parse_count(num), parse_setting("seed", seed), class_cycle, where)
        return draw_samples(self._get_sample_generator(posterior, generator), request)

    @explain_out_of_memory()
    def save_samples(
        self,
        out: PathLike,
        num: int | None = None,
        *,
        seed: int = 0,
        posterior: str = "latest",
        generator: int | None = None,
        class_name: str | int | None = None,
        where: Where = (),
    ) -> int:
        """Draws samples and writes them to disk.

        Args:
            out: An .npz file, a .csv, .tsv or .parquet file for rows, a .png file for one figure,
                or a directory for a PNG file per image.
            num: The number of samples. None writes 1,000, or as many as suit the figure.
            seed: As in `sample`.
            posterior: As in `sample`.
            generator: As in `sample`.
            class_name: As in `sample`, except that by default each column of a grid has one class.
            where: As in `sample`.

        Returns:
            The number of samples written.

        Raises:
            ProbGANError: If the run has no generators, the format of `out` does not suit the
                data or `num`, or `out` holds anything but an unmodified earlier output.
        """
        from probgan_tf.inference.filtered_sampling import SampleRequest
        from probgan_tf.inference.sample_files import write_samples

        sample_count = 0 if num is None else parse_count(num)
        class_cycle = self._select_classes(class_name)
        return write_samples(
            self._get_sample_generator(posterior, generator),
            Path(out).expanduser(),
            SampleRequest(sample_count, parse_setting("seed", seed), class_cycle, where),
        )

    @explain_out_of_memory()
    def interpolate(
        self, *, seed: int = 0, generator: int | None = None, class_name: str | int | None = None
    ) -> Image:
        """Draws the newest generators' outputs along one path through latent space.

        Args:
            seed: The seed of the four latent vectors that the path joins.
            generator: As in `sample`.
            class_name: The class of the whole path. None gives each latent vector a random class.

        Returns:
            A Pillow image: a grid with a row per generator, or a scatter plot for vectors.

        Raises:
            ProbGANError: If the run has no generators.
        """
        from probgan_tf.inference.previews import draw_interpolation

        class_cycle = self._select_classes(class_name)
        sample_generator = self._get_sample_generator(PosteriorSelection.LATEST, generator)
        return draw_interpolation(sample_generator, parse_setting("seed", seed), class_cycle)

    @explain_out_of_memory()
    def score(
        self,
        reference: DataSource | None = None,
        *,
        num: int = DEFAULT_OPTIONS.num,
        seed: int = DEFAULT_OPTIONS.seed,
        posterior: str = "latest",
        features: str = DEFAULT_OPTIONS.features,
        feature_weights: PathLike = DEFAULT_OPTIONS.feature_weights,
        data_dir: PathLike = DEFAULT_OPTIONS.data_dir,
        figure: bool = DEFAULT_OPTIONS.figure,
        held_out: DataSource | None = None,
        target: str = DEFAULT_OPTIONS.target,
    ) -> dict[str, Any]:
        """Draws samples and evaluates them against real data.

        Args:
            reference: As in `probgan_tf.score`. None uses the training data.
            num: The number of samples, and the maximum number of reference examples.
            seed: As in `sample`.
            posterior: As in `sample`.
            features: As in `probgan_tf.score`.
            feature_weights: As in `probgan_tf.score`. Empty uses the run's file, if it has one
                for the same `features`.
            data_dir: The TensorFlow Datasets directory. Empty uses the run's.
            figure: Whether to draw a figure: nearest reference images for images, hit sets for
                the synthetic dataset, a scatter plot for other vectors, or a table's columns.
            held_out: As in `probgan_tf.score`. It defaults to a `reference` that is not the
                training data.
            target: As in `probgan_tf.score`.

        Returns:
            The metrics, under the keys of docs/evaluation.md. With `figure`, the key "figure"
            holds a Pillow image.

        Raises:
            ProbGANError: As in `probgan_tf.score`, if the run has no generators, or if `reference`
                is None and the training data is unavailable or has changed.
        """
        from probgan_tf.evaluation.generative import evaluate_run

        options = EvaluationOptions(num, seed, features, feature_weights, data_dir, figure, target)
        sample_generator = self._get_sample_generator(posterior)
        return evaluate_run(
            self.checkpoint, sample_generator, reference, options, held_out, self._training_data
        )

    @explain_out_of_memory()
    def predict(self, inputs: DataSource, *, data_dir: PathLike = "") -> Predictions:
        """Scores how anomalous examples are, and classifies them if the run has labels.

        Args:
            inputs: An image file, or any form of data that `train` accepts. A built-in dataset
                gives its test split. Images are cropped and resized as in training, and a table's
                columns are matched by name.
            data_dir: The TensorFlow Datasets directory. Empty uses the run's.

        Returns:
            The anomaly score of each example, and any class probabilities and uncertainty.

        Raises:
            ProbGANError: If `inputs` is unreadable or has the wrong shape, or the checkpoint has
                neither a classifier nor an anomaly detector.
        """
        checkpoint, detector = self.checkpoint, self._anomaly_detector
        if not (detector or checkpoint.has_classifier):
            raise RunError(
                "A generators file holds no classifier or anomaly detector. Use the run that it "
                "was exported from."
                if checkpoint.is_generators_file
                else "This run has no classifier, and was saved before runs had an anomaly "
                f"detector. To add one, resume it with `steps={self.step + 1}`."
            )
        dataset = read_inputs(checkpoint, inputs, data_dir, DataUse.PREDICT)
        return Predictions(
            **(self._classifier.predict(dataset.examples) if checkpoint.has_classifier else {}),
            files=dataset.files,
            anomaly_score=detector.score_examples(dataset.examples) if detector else None,
        )

    @explain_out_of_memory()
    def test(
        self, held_out: DataSource | None = None, *, data_dir: PathLike = ""
    ) -> dict[str, Any]:
        """Evaluates the classifier, excluding the examples whose labels it was trained on.

        Args:
            held_out: Labelled data. None uses the dataset's test split if it has one, and
                otherwise the training data.
            data_dir: The TensorFlow Datasets directory. Empty uses the run's.

        Returns:
            The accuracy, log-likelihood and calibration error, under the keys of
            docs/classifier.md.

        Raises:
            ProbGANError: If the run was trained without labels, or the data is unavailable, has
                an unknown class, or has no labelled example left after the exclusion.
        """
        from probgan_tf.evaluation.classifier import evaluate_classifier

        return evaluate_classifier(
            self.checkpoint, self._classifier, held_out, data_dir, self._training_data
        )

    @explain_out_of_memory()
    def export(self, out: PathLike, model: str = "", *, posterior: str = "latest") -> str:
        """Writes a SavedModel that needs only TensorFlow, or a compact file that `load` opens.

        Args:
            out: The directory of a SavedModel, or an .npz path for a generators file.
            model: "sampler" or "classifier". Empty selects the classifier if the run has one and
                `out` is a directory.
            posterior: As in `sample`. It applies only to the sampler.

        Returns:
            The model that was written: "sampler" or "classifier".

        Raises:
            ProbGANError: If the run did not train `model`, or `out` holds anything but an
                unmodified earlier export.
        """
        output_path = Path(out).expanduser()
        if is_generators_path(output_path):
            if parse_choice("model", model or "sampler", ExportedModel) != ExportedModel.SAMPLER:
                raise ConfigError(
                    f"An .npz export holds only generators, but `model={model}`. Omit `model`, or "
                    "give a directory as `out`."
                )
            selection = parse_choice("posterior", posterior, PosteriorSelection)
            write_generators_file(self.checkpoint, output_path, selection)
            return ExportedModel.SAMPLER.value

        from probgan_tf.inference.export import export_classifier, export_sampler

        has_classifier = self.checkpoint.has_classifier
        default_model = ExportedModel.CLASSIFIER if has_classifier else ExportedModel.SAMPLER
        selected_model = parse_choice("model", model or default_model, ExportedModel)
        if selected_model is ExportedModel.CLASSIFIER:
            export_classifier(self._classifier, self._anomaly_detector, output_path, self.step)
        else:
            export_sampler(self._get_sample_generator(posterior), output_path, self.step)
        return selected_model.value

    def _select_classes(self, class_name: str | int | None) -> tuple[int, ...]:
        """Returns the `class_cycle` of `SampleGenerator.iterate_batches` for `class_name`."""
        if class_name is None:
            return ()
        return (find_class_index(Conditioning.from_checkpoint(self.checkpoint), class_name),)

    def _get_sample_generator(
        self, posterior: str, generator: int | None = None
    ) -> SampleGenerator:
        """Returns the `SampleGenerator` for these arguments, which is built and traced once."""
        from probgan_tf.inference.sampling import SampleGenerator

        key = (posterior, generator)
        if key not in self._sample_generators:
            self._sample_generators[key] = SampleGenerator.from_checkpoint(
                self.checkpoint,
                self._parts,
                parse_choice("posterior", posterior, PosteriorSelection),
                generator,
            )
        return self._sample_generators[key]

    @functools.cached_property
    def _anomaly_detector(self) -> AnomalyDetector | None:
        return AnomalyDetector.from_checkpoint(self.checkpoint)

    @functools.cached_property
    def _classifier(self) -> Classifier:
        from probgan_tf.inference.classifier import Classifier

        return Classifier.from_checkpoint(self.checkpoint, self._parts)
