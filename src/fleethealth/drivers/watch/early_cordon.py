"""Cordons a Kubernetes node from this process, seconds before Ansible could. The role follows and decides."""

from collections.abc import Mapping
from typing import Any

from ansible_collections.fleethealth.gpu.plugins.module_utils.common.constants import GUARD
from ansible_collections.fleethealth.gpu.plugins.module_utils.schedulers.base import Options
from ansible_collections.fleethealth.gpu.plugins.module_utils.schedulers.kubernetes import Kubernetes
from ansible_collections.fleethealth.gpu.plugins.module_utils.session.ledger import Session, Step
from ansible_collections.fleethealth.gpu.plugins.module_utils.system.host import Host
from fleethealth.core.settings import HostSettings


def can_have_head_start(host: HostSettings, order: Mapping[str, Any], cordoned_by: str | None) -> bool:
    is_client_here = host.scheduler_host in (None, "localhost") and not host.scheduler_become
    is_ours = cordoned_by in (None, GUARD, order["owner"])
    return order["action"] == "cordon" and host.scheduler == "kubernetes" and is_client_here and is_ours


def cordon_now(host: HostSettings, order: Mapping[str, Any]) -> None:
    """Whatever goes wrong here, the role meets too, and reports."""
    step = Step(owner=order["owner"], epoch=order["epoch"], reason=order["reason"])
    session = Session(Host(variables=host.scheduler_environment), step, check_mode=False)
    client = {"command": list(host.kubernetes_command), "cordon": host.kubernetes_cordon}
    options = Options(node=host.node_name or order["machine"], kubernetes=client)
    session.perform(lambda held: Kubernetes(held, options).cordon(), on_the_machine=False)
