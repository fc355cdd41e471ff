"""Show how long the kernel's work items waited and ran, and what their workers were doing."""
