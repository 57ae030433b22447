from at_import import __version__
from setuptools import setup

setup(
    name="at_import",
    version=__version__,
    packages=["at_import"],
    package_data={"at_import": ["csrc/*"]},
)
