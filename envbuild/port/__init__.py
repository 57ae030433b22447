"""Move old C++ and CUDA extensions, and the Python that builds them, to a newer torch."""

from envbuild.port.changes import PortPlan
from envbuild.port.folder import plan_port, port_in_place

__all__ = ["PortPlan", "plan_port", "port_in_place"]
