"""The controller of the fleethealth.gpu collection."""

import sys

from fleethealth.compat.aliases import LazyAliasFinder

# Of every setting's name in an inventory.
PREFIX = "fleethealth_"
# The release that this code is, or will be. The collection has its own in plugins/plugin_utils/release.txt.
RELEASE = "0.2.0"

sys.meta_path.insert(0, LazyAliasFinder())
