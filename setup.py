"""Ships the top-level `configs` folder inside the package. The rest is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["probgan_tf*"]), "probgan_tf.configs"],
    package_dir={"probgan_tf": "probgan_tf", "probgan_tf.configs": "configs"},
    package_data={"probgan_tf": ["py.typed"], "probgan_tf.configs": ["*.yaml"]},
)
