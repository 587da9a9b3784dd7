"""Which GPUs the kernels run on, and what NVRTC is asked to make for each."""

from typing import NamedTuple

from vdbtool.errors import VdbtoolError

OLDEST = 70  # Volta: the kernels rely on independent thread scheduling and __match_any_sync


class Nvrtc(NamedTuple):
    """The installed compiler."""

    version: tuple[int, int]
    capabilities: tuple[int, ...]  #: those that it compiles for, such as 90 for 9.0

    def target(self, capability: int) -> str:
        """``sm_N`` for machine code; or ``compute_N`` for PTX, which the driver finishes."""
        has = f"it has compute capability {capability / 10:.1f}"
        if capability < OLDEST:
            raise VdbtoolError(f"{has}, and the kernels need {OLDEST / 10}", "use `device='cpu'`")
        if capability in self.capabilities:
            return f"sm_{capability}"
        if older := [known for known in self.capabilities if OLDEST <= known < capability]:
            return f"compute_{max(older)}"
        raise VdbtoolError(
            f"{has}, which CUDA {self.version[0]} cannot compile for",
            "install vdbtool with its cu12 extra in place of cu13, or use `device='cpu'`",
        )
