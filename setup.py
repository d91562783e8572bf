"""Compile the kernels once per instruction set. The rest of the configuration is in pyproject.toml."""

import os
import re
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# The oldest supported Python, as the wheel's tag and as the stable ABI version. Both follow requires-python.
ABI3_TAG, LIMITED_API_VERSION = "cp314", "0x030E0000"
# Free-threaded Python 3.14 has no stable ABI, so free-threaded interpreters get a wheel for their own version.
USE_LIMITED_API = not sysconfig.get_config_var("Py_GIL_DISABLED")
KERNEL_DIRECTORY = Path("src/xiphias/engine/kernels")
INSTRUCTION_SET_FLAGS = {"baseline": []}
if sysconfig.get_platform().endswith("x86_64"):
    INSTRUCTION_SET_FLAGS |= {"avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512f", "-mavx512dq", "-mfma"]}

# -ffp-contract=off leaves fused multiply-adds to the source, so that every inlined copy of a loop rounds identically.
COMPILER_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv"]
CYTHON_DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
    "freethreading_compatible": True,  # the kernels already run without the GIL, and allocate their buffers per call
}


class BuildKernels(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        # Python 3.15 prefers the suffix .abi3-PLATFORM.so, which 3.14 does not import. Both import .abi3.so.
        return re.sub(r"\.abi3-[^.]+\.so$", ".abi3.so", super().get_ext_filename(fullname))

    def build_extension(self, extension: Extension) -> None:
        if self.compiler.compiler_type == "msvc":
            extension.extra_compile_args = ["/O2", "/fp:precise"]
        super().build_extension(extension)


def create_extensions() -> list[Extension]:
    from Cython.Build import cythonize

    extensions = [
        Extension(
            f"xiphias.engine.kernels._{name}",
            [str(KERNEL_DIRECTORY / f"_{name}.pyx")],
            include_dirs=[str(KERNEL_DIRECTORY)],
            depends=[str(KERNEL_DIRECTORY / "simd.h")],
            define_macros=[("Py_LIMITED_API", LIMITED_API_VERSION)] if USE_LIMITED_API else [],
            extra_compile_args=COMPILER_FLAGS + flags,
            py_limited_api=USE_LIMITED_API,
        )
        for name, flags in INSTRUCTION_SET_FLAGS.items()
    ]
    return cythonize(extensions, compiler_directives=CYTHON_DIRECTIVES)


if os.environ.get("XIPHIAS_PURE_PYTHON") == "1":
    setup()
else:
    setup(
        ext_modules=create_extensions(),
        cmdclass={"build_ext": BuildKernels},
        options={
            "bdist_wheel": {"py_limited_api": ABI3_TAG if USE_LIMITED_API else False},
            "build_ext": {"parallel": len(INSTRUCTION_SET_FLAGS)},
        },
    )
