"""Every setting by its name, and which of them may be shown."""

from ansible_collections.fleethealth.gpu.plugins.plugin_utils.setting_readers import OLD_NAMES
from fleethealth.core.settings.fleet import FleetSettings
from fleethealth.core.settings.host import HostSettings

FIELDS = {**FleetSettings.model_fields, **HostSettings.model_fields}
SECRET_SETTINGS = frozenset(name for name, field in FIELDS.items() if not field.repr)
PUBLIC_SETTINGS = frozenset([*FIELDS, *OLD_NAMES.values()]) - SECRET_SETTINGS
