"""The setting `fleethealth_expect`."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from fleethealth.core.settings.types import Checked, Number, Switch, Text, not_a_switch

_Count = Annotated[int, BeforeValidator(not_a_switch), Field(ge=0, le=100_000)]


def only_a_mapping(value: object) -> object:
    if not isinstance(value, Mapping | Expectation):
        raise ValueError("must be a mapping, like {gpus: 8}; with -e, give all of the argument as JSON")
    return value


class Expectation(Checked):
    gpus: _Count | None = None
    # Of all its GPUs together.
    nvlinks: _Count | None = None
    fabric_manager: Switch | None = None
    # Each interface, or RDMA port such as `mlx5_0/1`, with its rate in Gb/s.
    ports: dict[Annotated[str, Field(pattern=r"^[^\s/]+(/\d+)?$")], Annotated[Number, Field(ge=0, le=6400)]] = {}
    power_mode: Text | None = None

    @cached_property
    def flattened(self) -> dict[str, Any]:
        """What is given, with each port under `port NAME`, in Mb/s."""
        ports = {f"port {name}": round(gigabits * 1000) for name, gigabits in self.ports.items()}
        return {**self.model_dump(exclude={"ports"}, exclude_none=True), **ports}
