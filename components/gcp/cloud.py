"""The former name of `CloudResources`, until its last importer has switched."""

from greenflag.components.pipeline.google_cloud import CloudResources as GoogleCloud

__all__ = ["GoogleCloud"]
