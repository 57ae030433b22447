import runpy

from setuptools import setup

# Not in pyproject.toml: no way of stating a licence there suits both old and new setuptools.
setup(
    name="knn_cuda",
    version=runpy.run_path("knn_cuda/_version.py")["__version__"],
    description="Exact k nearest neighbours for CUDA and CPU, with the API of KNN_CUDA 0.2",
    license="MIT",
    license_files=["LICENSE"],
    python_requires=">=3.7",
    install_requires=["torch>=1.9"],
    packages=["knn_cuda"],
)
