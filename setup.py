"""Has CMake build the Python package's native module. pyproject.toml has the rest."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent


class CMakeBuild(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        build = ROOT / "build" / f"wheel-{sys.implementation.cache_tag}"
        subprocess.run(["cmake", "-S", ROOT, "-B", build, "--fresh", "--log-level=WARNING", "-DASKBUS_BUILD_PYTHON=ON",
                        "-DASKBUS_BUILD_PROGRAMS=OFF", "-DASKBUS_BUILD_EXAMPLES=OFF", "-DASKBUS_INSTALL=OFF",
                        "-DASKBUS_BUILD_CLUSTER=OFF", "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG",
                        f"-DPython_EXECUTABLE={sys.executable}", f"-Dpybind11_DIR={pybind11.get_cmake_dir()}"],
                       check=True)
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
        subprocess.run(["cmake", "--build", build, "--target", "askbus_python", "--parallel", jobs], check=True)
        module = Path(self.get_ext_fullpath(extension.name))
        module.parent.mkdir(parents=True, exist_ok=True)
        self.copy_file(str(build / "python" / "askbus" / module.name), str(module))


setup(version=re.findall(r"project\(askbus VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0],
      ext_modules=[Extension("askbus._native", [])], cmdclass={"build_ext": CMakeBuild},
      options={"build": {"build_base": "build/setuptools"}})
