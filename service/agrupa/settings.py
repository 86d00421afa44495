"""The operator's settings, from AGRUPA_* variables."""

import math
import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, ByteSize, Field
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

CGROUP = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
IDLE_PROCESS_BYTES = 160 * 2**20


def _cgroup_limits(controller: str, *names: str) -> list[list[int]]:
    """The numbers in the named files, for this process's cgroup and each of its parents that sets them."""
    limits = []
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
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
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = _cgroup_limits("", "cpu.max") + _cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


def available_memory() -> int:
    limits = _cgroup_limits("", "memory.max") + _cgroup_limits("memory", "memory.limit_in_bytes")
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *(limit for (limit,) in limits)])


def _default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agrupa"


def _split_commas(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


CommaList = Annotated[list[str], NoDecode, BeforeValidator(_split_commas)]


class Settings(BaseSettings):
    """Each field is a row of the settings table in docs/operating.md."""

    model_config = SettingsConfigDict(env_prefix="AGRUPA_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = 8000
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
    data_root: str | None = None
    output_root: Path | None = None
    dask_address: str | None = None

    @property
    def large_jobs(self) -> int:
        """How many large jobs may run at once. Idle workers may take a third of the memory at most."""
        affordable = available_memory() // (3 * IDLE_PROCESS_BYTES) - 1
        return self.max_jobs or max(1, min(self.threads, 4, affordable))

    @property
    def budget(self) -> int:
        """The bytes that requests may hold between them."""
        spare = int(0.85 * available_memory()) - (self.large_jobs + 2) * IDLE_PROCESS_BYTES
        return self.memory_budget or max(spare, 64 * 2**20)
