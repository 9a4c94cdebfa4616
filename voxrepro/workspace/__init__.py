"""Recipes in use, their DVC pipelines, and running a stage. Nothing here affects a result."""
