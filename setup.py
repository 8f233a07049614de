"""Declares the optional C extension. Everything else about the package is in pyproject.toml."""

from setuptools import Extension, setup

passes = Extension(
    "goldenstore.native._passes",
    sources=["goldenstore/native/module.c", "goldenstore/native/passes.c"],
    depends=["goldenstore/native/passes.h"],
    # The loops are vectorised only if no floating operation may trap. Fused multiply-adds would make figures differ
    # between processors.
    extra_compile_args=["-std=c11", "-O3", "-g0", "-fno-trapping-math", "-ffp-contract=off"],
    py_limited_api=True,
    optional=True,  # Without a compiler, golden installs all the same, and uses NumPy.
)

setup(ext_modules=[passes], options={"bdist_wheel": {"py_limited_api": "cp310"}})
