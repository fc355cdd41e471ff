"""Results as text, JSON, CSV, pages and exports. Each report has a package here, with its `RENDERER`."""
