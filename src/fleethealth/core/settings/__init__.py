"""Every setting, with its default and its limits. In an inventory each name has the prefix `fleethealth_`."""

from fleethealth.core.settings.fields import FIELDS, PUBLIC_SETTINGS, SECRET_SETTINGS
from fleethealth.core.settings.fleet import FleetSettings
from fleethealth.core.settings.host import HostSettings

__all__ = ["FIELDS", "PUBLIC_SETTINGS", "SECRET_SETTINGS", "FleetSettings", "HostSettings"]
