"""Caffe2, in the legacy environment."""
