"""Builds tfcc when pip builds the wheel, for this machine or for the architecture in TFCC_ARCH."""

import os
import platform
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildCompiler(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        architecture = os.environ.get("TFCC_ARCH") or platform.machine()
        subprocess.run([Path(self.root, "scripts/release/build.sh"), architecture], check=True)
        tree = f"build-{architecture}/tree"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-manylinux2014_{architecture}"  # which is glibc 2.17
        build_data["shared_scripts"] = {f"{tree}/bin/tfcc": "tfcc"}
        # One by one, since a walk enters the models only once, and the manual links to them.
        folders = ["share/bash-completion", "share/doc", "share/man", "share/tfcc"]
        build_data["shared_data"] = {f"{tree}/{folder}": folder for folder in folders}
