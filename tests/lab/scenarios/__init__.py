"""The scenarios. `test_NAME.py::test_PART` is `NAME/PART` to `tests/lab/run`, with dashes for underscores."""
