"""A timeline as a page, a Perfetto trace, a KTR file or a list of switches."""
