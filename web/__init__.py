"""The web interface: every report as a page and as JSON. docs/web.md is its manual."""
