"""The study file: its schema, its search space, and reading it."""

from hpsearch.config.study import StudyConfig

__all__ = ["StudyConfig"]
