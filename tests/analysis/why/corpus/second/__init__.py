"""A second set of scenes, in other programs and runtimes, written from the contract without running `why`."""
