"""The environment that ROS needs before it starts. What the user has set stays."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_LEAST_SHARED_MEMORY = 600 << 20  # a segment for each of seven processes, and some to spare


def prepare_environment() -> None:
    prefixes = list(filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)))
    if sys.prefix not in prefixes and Path(sys.prefix, "share", "edge_offload").is_dir():
        os.environ["AMENT_PREFIX_PATH"] = os.pathsep.join([*prefixes, sys.prefix])
    if profile := dds_profile():
        os.environ[_PROFILE_VARIABLES[0]] = str(profile)


def dds_profile() -> Path | None:
    """Fast DDS's own segment of shared memory holds less than one frame, and so loses frames."""
    chosen = any(os.environ.get(name) for name in _PROFILE_VARIABLES)
    if chosen or Path("DEFAULT_FASTRTPS_PROFILES.xml").exists() or not Path("/dev/shm").is_dir():
        return None
    if shutil.disk_usage("/dev/shm").free < _LEAST_SHARED_MEMORY:  # as in a default container
        return None
    # On localhost, ROS adds its own UDP transport, and one of ours would reach the network.
    local = (
        os.environ.get("ROS_LOCALHOST_ONLY") == "1"
        or os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
    )
    return Path(__file__).with_name("fastdds_localhost.xml" if local else "fastdds.xml")
