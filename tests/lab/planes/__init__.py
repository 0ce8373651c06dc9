"""Clusters whose nodes are plain processes, which cost far less than guests."""
