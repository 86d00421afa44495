"""The operator's settings, from AGRUPA_* variables."""

import math
import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, ByteSize, Field
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

CGROUP = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
# What a process takes with its libraries loaded and no job.
IDLE_PROCESS_BYTES = 160 * 2**20
# The share of the memory that the service may fill. The rest is for the system and for what is not counted.
_USABLE_SHARE = 0.85
# Even the smallest container must be able to serve small requests.
_SMALLEST_BUDGET = 64 * 2**20
# A lone job uses every core, so more at once would mostly split the memory further.
_MOST_LARGE_JOBS = 4


def _cgroup_limits(controller: str, *names: str) -> list[list[int]]:
    """The numbers in the named files, for this process's cgroup and each of its parents that sets them.

    Version 1 of cgroups has a tree for each controller. Version 2 has a single one, whose name is empty.
    """
    if not MEMBERSHIP.exists():
        return []
    limits = []
    for line in MEMBERSHIP.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controller not in controllers.split(","):
            continue
        own = Path(path.lstrip("/"))
        for folder in (own, *own.parents):
            files = [CGROUP / controller / folder / name for name in names]
            words = [word for file in files if file.exists() for word in file.read_text().split()]
            if words and all(word.isdigit() for word in words):
                limits.append([int(word) for word in words])
    return limits


def available_cores() -> int:
    """How many cores this process may keep busy."""
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    quotas = _cgroup_limits("", "cpu.max") + _cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


def available_memory() -> int:
    """The bytes of the machine, or of this process's cgroup if that has fewer."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limits = _cgroup_limits("", "memory.max") + _cgroup_limits("memory", "memory.limit_in_bytes")
    return min([physical, *(limit for (limit,) in limits)])


def _default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agrupa"


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def _unless_service_link(value: object) -> object:
    """Kubernetes sets AGRUPA_PORT to tcp://host:port in every pod beside a Service named agrupa."""
    if isinstance(value, str) and "://" in value:
        raise PydanticUseDefault
    return value


CommaList = Annotated[list[str], NoDecode, BeforeValidator(_split_commas)]


class Settings(BaseSettings):
    """Each field is a row of the settings table in docs/operating.md."""

    model_config = SettingsConfigDict(env_prefix="AGRUPA_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: Annotated[int, BeforeValidator(_unless_service_link)] = 8000
    root_path: str = ""
    api_keys: CommaList = Field(default=[], repr=False)
    cors_origins: CommaList = []
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    cache_dir: Path = Field(default_factory=_default_cache)
    cache_seed: Path | None = None
    threads: int = Field(default_factory=available_cores, ge=1)
    max_jobs: int | None = Field(default=None, ge=1)
    memory_budget: ByteSize | None = None
    max_body: ByteSize = ByteSize(512 * 2**20)
    timeout: float = Field(default=300, gt=0)
    queue_size: int = Field(default=64, ge=0)
    queue_timeout: float = Field(default=30, ge=0)
    stall_timeout: float = Field(default=30, gt=0)
    min_upload_rate: ByteSize = Field(default=ByteSize(8 * 2**10), gt=0)
    data_root: str | None = None
    output_root: Path | None = None
    dask_address: str | None = None

    @property
    def large_jobs(self) -> int:
        """How many large jobs may run at once. Idle workers may take a third of the memory at most."""
        if self.max_jobs:
            return self.max_jobs
        affordable_workers = available_memory() // (3 * IDLE_PROCESS_BYTES)
        # One of the workers is kept for small requests.
        return max(1, min(self.threads, _MOST_LARGE_JOBS, affordable_workers - 1))

    @property
    def budget(self) -> int:
        """The bytes that requests may hold between them."""
        if self.memory_budget:
            return self.memory_budget
        # Beside the large jobs' workers, there are the one for small requests and the serving process.
        processes = self.large_jobs + 2
        spare = int(_USABLE_SHARE * available_memory()) - processes * IDLE_PROCESS_BYTES
        return max(spare, _SMALLEST_BUDGET)
