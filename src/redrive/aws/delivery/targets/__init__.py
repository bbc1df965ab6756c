"""One module for each type of target, with its `Target` subclass. A new module is found by itself."""

import importlib
import pkgutil

from redrive.aws.delivery.targets.base import Target
from redrive.core.target_types import TargetType


def _find_classes() -> dict[TargetType, type[Target]]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return {subclass.target_type: subclass for subclass in Target.__subclasses__()}


TARGET_CLASSES = _find_classes()
