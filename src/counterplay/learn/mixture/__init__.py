"""Learners of finite mixtures of machines."""
