"""From a model's name to a model that runs."""

from __future__ import annotations

import logging

from edge_offload.errors import UserError
from edge_offload.models.adapters import Model, adapt_exported
from edge_offload.models.cache import exported, fingerprint
from edge_offload.models.card import ModelName
from edge_offload.models.session import ProviderError, Runtime, open_session

log = logging.getLogger(__name__)


def load_model(name: ModelName, role: str, runtime: Runtime) -> Model:
    """Load a model for a task (or as a `trunk`) on the best provider that starts."""
    failures = []
    for provider in runtime.candidates():
        try:
            model = _load_on(name, role, provider, runtime)
        except ProviderError as error:
            failures.append(f"{provider}: {error}")
            continue
        model.provider = provider
        if failures:
            model.warning = f"fell back to {provider} ({'; '.join(failures)})"
            log.warning("%s %s", name, model.warning)
        log.info("%s runs on %s in %s", name, provider, model.precision)
        return model
    raise UserError(f"no provider can run {name}: {'; '.join(failures)}")


def _load_on(name: ModelName, role: str, provider: str, runtime: Runtime) -> Model:
    path = exported(name, role, runtime.precision_on(provider), runtime.bundle)
    model = adapt_exported(open_session(path, provider, runtime))
    model.fingerprint = fingerprint(path)
    return model
