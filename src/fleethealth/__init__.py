"""The controller of the fleethealth.gpu collection."""

import sys

from fleethealth.compat.aliases import LazyAliasFinder

# Of every setting's name in an inventory.
PREFIX = "fleethealth_"

sys.meta_path.insert(0, LazyAliasFinder())
