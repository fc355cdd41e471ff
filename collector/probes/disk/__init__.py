"""The disk probe: whose requests each block device held, summed in the kernel."""
