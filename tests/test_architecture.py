"""Rules about the package's structure."""

import ast
import pkgutil
import re

import pytest
from helpers import ROOT

from probgan_tf.algorithms.methods import METHODS
from probgan_tf.algorithms.objectives import OBJECTIVES
from probgan_tf.algorithms.samplers import SAMPLERS
from probgan_tf.config import choices
from probgan_tf.config.components import IMAGE_ARCHITECTURES
from probgan_tf.evaluation.feature_extractors.registry import LOADERS
from probgan_tf.inference.classifier import PREDICTION_BATCH_SIZES
from probgan_tf.inference.previews import PREVIEW_STYLES
from probgan_tf.inference.sampling import SAMPLING_BATCH_SIZES
from probgan_tf.models.architectures.registry import DISCRIMINATOR_ARCHITECTURES

PACKAGE = ROOT / "probgan_tf"
SOURCES = {path: ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
IMPORT_ORDER = [
    "errors",
    "runtime",
    "config",
    "storage",
    "data",
    "models",
    "algorithms",
    "inference",
    "evaluation",
    "training",
    "run",
    "api",
    "experiments",
    "cli",
    "__init__",
]


def find_runtime_imports(node):
    """Yields the full name of each import outside an `if TYPE_CHECKING` block."""
    match node:
        case ast.If(test=ast.Name(id="TYPE_CHECKING")):
            return
        case ast.ImportFrom():
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        case ast.Import():
            yield from (alias.name for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from find_runtime_imports(child)


def test_packages_import_only_from_earlier_packages():
    for path, tree in SOURCES.items():
        importer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        allowed = {*IMPORT_ORDER[: IMPORT_ORDER.index(importer) + 1], "__version__"}
        for name in find_runtime_imports(tree):
            assert not name.startswith("unittest"), f"{path} imports {name}"
            if name.startswith("probgan_tf."):
                assert name.split(".")[1] in allowed, f"{path} imports {name}"


def test_library_messages_name_no_flags():
    for path, tree in SOURCES.items():
        # An experiment's report quotes the command that produced it.
        if path.parent.name != "cli" and path.name != "report.py":
            docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
            constants = {node for node in ast.walk(tree) if isinstance(node, ast.Constant)}
            strings = [node.value for node in constants - docstrings]
            assert not [text for text in strings if re.search(r"(^|\s)--[a-z]", str(text))], path


@pytest.mark.parametrize(
    ("names", "registry"),
    [
        (choices.MethodName, METHODS),
        (choices.ObjectiveName, OBJECTIVES),
        (choices.SamplerName, SAMPLERS),
        (choices.FeatureExtractorName, LOADERS),
        (choices.ArchitectureName, DISCRIMINATOR_ARCHITECTURES),
        (choices.ImageArchitecture, IMAGE_ARCHITECTURES),
        (choices.DataKind, SAMPLING_BATCH_SIZES),
        (choices.DataKind, PREDICTION_BATCH_SIZES),
        (choices.DataKind, PREVIEW_STYLES),
    ],
)
def test_registry_has_an_entry_for_every_name(names, registry):
    assert set(registry) == set(names)


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md", "methods.md"])
def test_code_names_in_the_manual_exist(page):
    pattern = rf"`((?:{'|'.join(IMPORT_ORDER)})(?:\.\w+)+)`"
    names = re.findall(pattern, (ROOT / "docs" / page).read_text())
    assert names
    for name in names:
        pkgutil.resolve_name(f"probgan_tf.{name}")
