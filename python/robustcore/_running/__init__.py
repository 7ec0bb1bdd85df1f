"""A mean that keeps running. docs/streams.md describes its rules."""
