"""Adapts a library when the code imports it, so that nothing has to import it in advance."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Action = Callable[[Any], None]


class _Watcher:
    """An entry of sys.meta_path that waits for one module."""

    def __init__(self, name: str, action: Action) -> None:
        self._name = name
        self._action = action
        self._is_searching = False

    def _on_imported(self, module: ModuleType) -> None:
        sys.meta_path.remove(self)
        # The import system would do this only after the action, which may need it.
        package, _, own_name = self._name.rpartition(".")
        vars(sys.modules[package])[own_name] = module
        self._action(module)

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if not spec or not spec.loader:
            return spec
        loader: Any = spec.loader

        def execute_and_act(module: ModuleType) -> None:
            del loader.exec_module
            loader.exec_module(module)
            self._on_imported(module)

        loader.exec_module = execute_and_act
        return spec


def after_import(name: str, action: Action) -> None:
    """Calls `action` with a module of a package, right after that module's first import."""
    sys.meta_path.insert(0, _Watcher(name, action))
